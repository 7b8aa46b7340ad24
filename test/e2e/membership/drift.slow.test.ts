import { dirname } from 'node:path';
import { expect } from 'vitest';
import { C, clientUrl, expectSettled, listed, running, waitingFor } from '../../support/membership.ts';
import { CLI, programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

/** Behind Quorate's back, and outwaiting etcd's 5 s rule. */
const meddle = (site, ...args: string[]) =>
  until(`etcdctl ${args.join(' ')} succeeds`, async () => {
    const { code, stderr } = await site.etcdctl([clientUrl(site, 'a')], ...args);
    if (code !== 0) throw new Error(stderr);
    return true;
  });

async function driftOf(site, code: string) {
  const { warnings, settled } = await site.viewWhere(C, (view) =>
    view.warnings.some((it) => it.code === code),
  );
  expect(settled).toBe(false);
  return warnings.find((it) => it.code === code);
}

/** Runs a command from a hint as an operator would: pasted into a shell. */
async function paste(site, command: string) {
  const script = `quorate() { '${process.execPath}' '${CLI}' "$@"; }; ${command}`;
  const PATH = `${dirname(programs.etcdctl)}:${process.env.PATH}`;
  const { code, stderr } = await site.spawn(['sh', '-ec', script], { PATH }).exited;
  expect(code, stderr).toBe(0);
}

test.concurrent('a foreign voter is shown as drift and left alone, and the command shown removes it', async ({
  site,
}) => {
  const writer = await running(site, HOSTS, ['d']);
  const peerUrl = `https://127.0.0.1:${site.ports.take()}`;
  await meddle(site, 'member', 'add', 'stranger', `--peer-urls=${peerUrl}`);
  const drift = await driftOf(site, 'drift-foreign-member');
  expect(drift.message).toMatch(new RegExp(`a voter that Quorate did not add: \\w+ at ${peerUrl}`));
  const status = await site.cli('status', C);
  expect(status.stdout + status.stderr).toContain(drift.message);

  const add = await site.quorate.send(C, 'add', { hosts: ['d'] });
  expect(await waitingFor(site, add, 'drift-foreign-member')).toMatchObject({ state: 'blocked' });
  await expect(site.quorate.wait(C, ['hosts=a,b,c'], { timeoutMs: 3000 })).rejects.toMatchObject({
    code: 'timeout',
  });
  expect(await listed(site, 'a')).toEqual(['', ...HOSTS]);

  await paste(site, /To remove it: (.*)/.exec(drift.hint)[1]);
  await add.wait();
  await expectSettled(site, [...HOSTS, 'd'], writer);
});

test.concurrent('a member repointed or removed with etcdctl is shown as drift, and the command shown undoes it', async ({
  site,
}) => {
  const writer = await running(site, HOSTS);
  const { id } = (await site.quorate.cluster(C)).members.find(({ host }) => host === 'c');
  await meddle(site, 'member', 'update', id, `--peer-urls=http://127.0.0.1:${site.ports.take()}`);
  const repointed = await driftOf(site, 'drift-peer-url');
  expect(repointed.host).toBe('c');
  await paste(site, /To put it back: (.*)/.exec(repointed.hint)[1]);
  await site.quorate.wait(C, ['settled', 'healthy']);

  await meddle(site, 'member', 'remove', id);
  const missing = await driftOf(site, 'drift-missing-member');
  expect(missing.host).toBe('c');
  await expect(site.quorate.wait(C, ['members=3'], { timeoutMs: 2000 })).rejects.toMatchObject({
    code: 'timeout',
  });
  await paste(site, /To bring it back: ([^.]*)/.exec(missing.hint)[1]);
  await expectSettled(site, HOSTS, writer);
  expect((await site.quorate.cluster(C)).warnings).toEqual([]);
});
