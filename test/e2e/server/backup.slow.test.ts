import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { connect } from '../../../shared/sdk/index.ts';
import { locateBus } from '../../../shared/sdk/locate-bus.ts';
import { outputOf, shellOn } from '../../support/docs.ts';
import { C, changesSince, expectSettled, listed, running, succeeds } from '../../support/membership.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const fileOf = (site: Site) => join(site.dir, 'backup');
const folderOf = (site: Site) => join(site.dir, 'server');
const restoring = (site: Site, file = fileOf(site)) => [
  ...['backup', 'restore', file, '--dir', folderOf(site)],
  ...['--secret-file', site.secretFile, '--nats-bin', programs.natsServer],
];

/** Nothing is left of the server: no process, no folder and no secret. */
async function loseMachine(site: Site) {
  await site.services.get('server').stop('SIGTERM');
  await rm(folderOf(site), { recursive: true });
  await rm(site.secretFile);
}

async function codeOf(site: Site, ...args: string[]) {
  const { stdout } = await site.cli(...args, '--json');
  return JSON.parse(stdout).error?.code;
}

/** The log as it is stored, up to a sequence. */
async function rawLog(site: Site, lastSeq: number) {
  const credentials = site.secured ? site.credentials('control-plane') : undefined;
  const bus = await NatsBus.connect({
    locate: await locateBus({ nats: site.natsUrl, credentials }, 'server'),
    name: 'test',
  });
  const entries = [];
  for await (const batch of bus.log.read(1, new AbortController().signal))
    if (entries.push(...batch) >= lastSeq) break;
  await bus.close();
  return entries.slice(0, lastSeq);
}

const save = async (site: Site, ...more: string[]) =>
  JSON.parse(await outputOf(site.launch(['backup', 'save', fileOf(site), '--json', ...more])));

test.concurrent('on an empty machine, untouched agents reconnect, no member restarts, and certificates renew', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b', 'c']);
  const { clusterId } = await site.form(C, ['a', 'b', 'c'], { certTtlMs: 40_000 });
  const [pids, operator] = [await site.etcdPids(), await readFile(site.credentials('operator'), 'utf8')];
  const sh = await shellOn(site, { 'nats-server': `exec '${programs.natsServer}' "$@"` });
  const env = { BACKUP: fileOf(site), PASSPHRASE: join(site.dir, 'passphrase'), DIR: folderOf(site) };
  await writeFile(env.PASSPHRASE, 'correct horse\n');
  const before = await rawLog(site, (await site.events()).at(-1).seq);
  const saved = await sh('quorate backup save "$BACKUP" --passphrase-file "$PASSPHRASE"', env).exited;
  expect(saved).toMatchObject({ code: 0, stderr: '' });

  await loseMachine(site);
  // As if snapshots had a volume of their own, which is mounted again.
  await mkdir(site.snapshotDir, { recursive: true });
  await outputOf(sh('quorate backup restore "$BACKUP" --dir "$DIR" --passphrase-file "$PASSPHRASE"', env));
  const restoredAt = Date.now();
  await site.startServer('--secret-file', join(folderOf(site), 'secret'));
  expect(await readFile(site.credentials('operator'), 'utf8')).not.toBe(operator);
  expect(await outputOf(sh(`quorate status ${C}`))).toContain('access is held for a');
  await outputOf(sh('quorate access readmit --all'));
  expect(await rawLog(site, before.length)).toEqual(before);
  const renewed = ({ certificateExpiresAt }) => Date.parse(certificateExpiresAt) > restoredAt + 40_000;
  const after = await site.viewWhere(
    C,
    ({ members, health }) => health === 'healthy' && members.every(renewed),
  );
  expect(after.clusterId).toBe(clusterId);
  expect(await site.etcdPids()).toEqual(pids);
  for (const host of ['a', 'b', 'c'])
    expect(await site.stages(C, host)).toEqual(['accepted', 'started', 'voter']);
  expect((await site.etcdctl(after.endpoints, 'put', 'after', 'restore')).code).toBe(0);
});

test.concurrent('a backup from before a change of membership is noticed, and acted on only after adopt', async ({
  site,
}) => {
  const writer = await running(site, ['a', 'b']);
  const { seq, warnings } = await save(site);
  expect(warnings).toMatchObject([{ code: 'backup-unencrypted' }]);
  expect((await stat(fileOf(site))).mode & 0o777).toBe(0o600);
  await site.startAgents(['c']);
  await (await site.quorate.send(C, 'replace', { old: 'b', new: 'c' })).wait();
  await until('b has stood down', async () => (await site.etcdPids('b')).length === 0);
  const pids = await site.etcdPids();

  await loseMachine(site);
  expect((await site.cli(...restoring(site))).stderr).toContain('quorate access readmit --all');
  await site.startServer();
  await site.quorate.access.readmit({ names: ['a', 'b'] });
  await until('a says that the log is behind', async () =>
    (await site.quorate.hosts()).some(({ warnings }) => warnings.some(({ code }) => code === 'log-behind')),
  );
  expect(await codeOf(site, 'remove', C, 'b')).toBe('log-behind');
  // c is no stranger, and nobody may be advised to remove it.
  const halted = await site.viewWhere(C, ({ summary }) => summary.includes('the event log does not account'));
  expect(halted.warnings.filter(({ code }) => code.startsWith('drift'))).toEqual([]);

  // The backup has never heard of c, whose own file works again once it is readmitted.
  await site.services.get('c').printed('credentials-refused');
  await until('c is readmitted', () => site.quorate.access.readmit({ names: ['c'] }));
  await until('c is back', async () =>
    (await site.quorate.hosts()).some(({ name, online }) => name === 'c' && online),
  );
  expect(await changesSince(site, seq)).toEqual([]);
  expect(await listed(site, 'a')).toEqual(['a', 'c']);

  await succeeds(site, 'adopt', C);
  await site.quorate.wait(C, ['settled', 'healthy', 'hosts=a,c'], { timeoutMs: 45_000 });
  expect(await site.etcdPids()).toEqual(pids);
  await site.quorate.send(C, 'add', { hosts: ['b'] });
  await expectSettled(site, ['a', 'b', 'c'], writer);
});

test.concurrent('a restore that is killed halfway keeps the server out, and is finished by a repeat', async ({
  site,
}) => {
  await site.startServer();
  const { nats } = await plainNats(site, 'control-plane');
  await site.services.get('server').signal('SIGSTOP');
  for (let round = 0; round < 40; round++) {
    const bodies = Array.from({ length: 250 }, (_, index) => `junk ${round} ${index} ${'x'.repeat(300)}`);
    await Promise.all(
      bodies.map((body) => nats.jetstream({ timeout: 60_000 }).publish('quorate.evt.other', body)),
    );
  }
  const { seq } = await save(site);
  const before = await rawLog(site, seq);
  site.services.get('server').signal('SIGCONT');
  await nats.close();
  await loseMachine(site);

  const first = site.launch(restoring(site));
  const blocks = join(folderOf(site), 'nats/jetstream/QUORATE/streams/QUORATE/msgs');
  await until('entries are going in', async () => (await stat(join(blocks, '1.blk'))).size > 0);
  expect(await first.stop()).toMatchObject({ signal: 'SIGKILL' });
  const listen = new URL(site.natsUrl).host;
  expect(await codeOf(site, 'server', '--dir', folderOf(site), '--listen', listen)).toBe(
    'backup-half-restored',
  );

  await outputOf(site.launch(restoring(site)));
  await site.startServer();
  expect(await rawLog(site, seq)).toEqual(before);
});

test.concurrent('a bad file, passphrase or folder is refused, and nothing is touched', async ({ site }) => {
  await site.startServer();
  const [passphrase, wrong, cut] = ['passphrase', 'wrong', 'cut'].map((name) => join(site.dir, name));
  await writeFile(passphrase, '\ufeffcorrect horse\r\n');
  await writeFile(wrong, 'battery staple');
  expect(await save(site, '--passphrase-file', passphrase)).toMatchObject({ encrypted: true, warnings: [] });
  await writeFile(passphrase, 'correct horse');
  const bytes = await readFile(fileOf(site));
  await writeFile(cut, bytes.subarray(0, -40));

  const secret = await readFile(site.secretFile, 'utf8');
  const fresh = join(site.dir, 'fresh');
  const into = (dir: string, file: string, ...more: string[]) =>
    codeOf(site, 'backup', 'restore', file, '--dir', dir, '--nats-bin', programs.natsServer, ...more);
  const right = ['--passphrase-file', passphrase];
  await writeFile(join(site.dir, 'other-secret'), 'x'.repeat(64));
  expect([
    await into(fresh, cut, ...right),
    await into(fresh, fileOf(site), '--passphrase-file', wrong),
    await into(fresh, fileOf(site), ...right, '--secret-file', join(site.dir, 'other-secret')),
    await into(folderOf(site), fileOf(site), ...right),
    await codeOf(site, 'backup', 'save', site.secretFile),
    await codeOf(site, 'backup', 'save', fileOf(site), '--dir', fresh),
    await codeOf(site, 'backup', 'save', fileOf(site), '--secret-file', wrong),
    await codeOf(site, 'backup', 'save', fileOf(site)),
    await codeOf(site, 'backup', 'save', fileOf(site), '--passphrase-file', fileOf(site)),
  ]).toEqual([
    'backup-unreadable',
    'wrong-passphrase',
    'wrong-secret',
    'file-in-the-way',
    'file-in-the-way',
    'usage',
    'wrong-secret',
    'file-in-the-way',
    'usage',
  ]);
  expect(existsSync(fresh)).toBe(false);
  expect(await readFile(site.secretFile, 'utf8')).toBe(secret);

  await site.services.get('server').stop('SIGTERM');
  expect(await site.cli('backup', 'save', fileOf(site), '--dir', folderOf(site))).toMatchObject({ code: 4 });
  expect(await readFile(fileOf(site))).toEqual(bytes);
  await mkdir(join(fresh, 'lost+found'), { recursive: true });
  expect(await into(fresh, fileOf(site), ...right)).toBeUndefined();
});

test.concurrent('a fresh server does not replace the backup of the one that was lost', async ({ site }) => {
  await site.startServer();
  await save(site);
  const bytes = await readFile(fileOf(site));
  await loseMachine(site);
  await rm(site.secretFile, { force: true });
  const listen = `127.0.0.1:${site.ports.take()}`;
  const fresh = join(site.dir, 'fresh');
  await site
    .launch(['server', '--dir', fresh, '--listen', listen, '--nats-bin', programs.natsServer])
    .printed('ready on');
  expect((await site.cli('backup', 'save', fileOf(site), '--dir', fresh)).stderr).toContain(
    'with another secret',
  );
  expect(await readFile(fileOf(site))).toEqual(bytes);
});

test.concurrent('on an open outside bus, a restore keeps its own log, refuses another, and waits for the agents to go', async ({
  site,
}) => {
  await site.startOpenServer();
  await running(site, ['a']);
  const { seq } = await save(site, '--dir', folderOf(site), '--nats', site.natsUrl);
  const before = await rawLog(site, seq);
  await site.quorate.send(C, 'pause', {});
  const restore = [...restoring(site), '--nats', site.natsUrl];

  await loseMachine(site);
  expect((await site.cli(...restore)).stdout).toContain('the newer log that the bus has');
  await site.startOpenServer();
  expect(await site.quorate.cluster(C)).toMatchObject({ paused: true });

  await loseMachine(site);
  const { nats } = await plainNats(site);
  const { streams } = await nats.jetstreamManager();
  await streams.delete('QUORATE');
  expect(await codeOf(site, ...restore)).toBe('agents-running');
  await site.services.get('a').stop('SIGTERM');
  await streams.add({ name: 'QUORATE', subjects: ['quorate.evt.>'] });
  await nats.jetstream().publish(before[1].subject, before[1].body);
  expect(await codeOf(site, ...restore)).toBe('log-in-the-way');
  await streams.delete('QUORATE');
  await outputOf(site.launch(restore));
  expect(await rawLog(site, seq)).toEqual(before);
});

test.concurrent('a backup moves a server from its own bus onto an outside one with accounts', async ({
  site,
}) => {
  await site.startServer();
  await site.grant('vera', 'viewer');
  const { seq } = await save(site);
  const before = await rawLog(site, seq);
  await site.quorate.close();
  await loseMachine(site);

  const run = (...args: string[]) => site.launch(args, { QUORATE_CREDENTIALS: undefined });
  const restore = [...restoring(site), '--nats', site.natsUrl];
  expect(await run(...restore).exited).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('access config'),
  });
  const config = join(site.dir, 'nats.conf');
  const accounts = await outputOf(
    run(
      'access',
      'config',
      '--dir',
      folderOf(site),
      '--secret-file',
      site.secretFile,
      '--nats',
      site.natsUrl,
    ),
  );
  await writeFile(
    config,
    `listen: "${new URL(site.natsUrl).host}"\njetstream { store_dir: "${site.dir}/nats" }\n${accounts}`,
  );
  await site.spawn([programs.natsServer, '--config', config]).printed('Server is ready');
  await outputOf(run(...restore));
  expect(await rawLog(site, seq)).toEqual(before);
  expect(await readdir(folderOf(site))).not.toContain('nats');

  const credentials = site.credentials('control-plane');
  const server = run(
    'server',
    '--dir',
    folderOf(site),
    '--secret-file',
    site.secretFile,
    '--credentials',
    credentials,
  );
  await server.printed('ready on');
  site.quorate = await connect({ credentials: site.credentials('operator') });
  const states = async () => (await site.quorate.access.list()).map(({ name, revoked }) => [name, revoked]);
  expect(await states()).toEqual([
    ['operator', false],
    ['vera', true],
  ]);

  // A bus that outlives its server knows of every revocation, so nobody is held.
  await site.quorate.access.readmit({ all: true });
  const saved = await save(site);
  expect(saved.seq).toBe(seq + 4);
  await server.stop('SIGTERM');
  await rm(folderOf(site), { recursive: true });
  expect(JSON.parse(await outputOf(run(...restore, '--json')))).toMatchObject({ seq: saved.seq, held: [] });
});
