import { copyFile, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { buildCredentials } from '../../../services/access/bus/accounts.ts';
import { openBackup } from '../../../services/server/backup/contents.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { writeJson } from '../../../shared/runtime/files.ts';
import { connect } from '../../../shared/sdk/index.ts';
import { outputOf } from '../../support/docs.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const folderOf = (site: Site) => join(site.dir, 'server');

/** Those of these files with which the bus lets a client in. */
async function working(site: Site, files: Record<string, string>) {
  const tryOne = async ([label, credentials]) => {
    try {
      await (await connect({ nats: site.natsUrl, credentials })).close();
      return [label];
    } catch (error) {
      if (error.code !== 'credentials-refused') throw error;
      return [];
    }
  };
  return (await Promise.all(Object.entries(files).map(tryOne))).flat();
}

async function copyOf(site: Site, name: string) {
  const path = join(site.dir, `${name}.old.json`);
  await copyFile(site.credentials(name), path);
  return path;
}

async function restore(site: Site, file: string, ...more: string[]) {
  const place = [
    '--dir',
    folderOf(site),
    '--secret-file',
    site.secretFile,
    '--nats-bin',
    programs.natsServer,
  ];
  return JSON.parse(await outputOf(site.launch(['backup', 'restore', file, ...place, '--json', ...more])));
}

async function loseFolder(site: Site) {
  await site.services.get('server').stop('SIGTERM');
  await rm(folderOf(site), { recursive: true });
}

const readmit = async (site: Site, ...args: string[]) =>
  JSON.parse((await site.cli('access', 'readmit', ...args, '--json')).stdout);

const seen = (site: Site, name: string) =>
  until(`${name} is held`, async () =>
    (await site.quorate.access.list()).some((it) => it.name === name && it.held),
  );

const online = (site: Site, hosts: string[]) =>
  until(`just ${hosts} are online`, async () => {
    const views = await site.quorate.hosts();
    return `${views.filter((it) => it.online).map(({ name }) => name)}` === `${hosts}`;
  });

test.concurrent('a restore lets nobody in, and one command brings back all who were not revoked, with the files that they have', async ({
  site,
}) => {
  await site.startServer();
  const { access } = site.quorate;
  await site.startAgents(['a', 'b']);
  const [olga, vera] = [await site.grant('olga', 'operator'), await site.grant('vera', 'viewer')];
  const backup = join(site.dir, 'backup');
  await outputOf(site.launch(['backup', 'save', backup]));

  const old = {
    olga,
    b: site.credentials('b'),
    a: await copyOf(site, 'a'),
    operator: await copyOf(site, 'operator'),
  };
  await Promise.all([access.revoke('olga'), access.revoke('b'), site.grant('a', 'host', { rotate: true })]);
  await site.startAgents(['c']);
  const ines = await site.grant('ines', 'operator');
  await access.revoke('ines');
  await access.grant('operator', 'operator', { rotate: true });
  await loseFolder(site);

  expect(await restore(site, backup)).toMatchObject({ held: ['a', 'b', 'olga', 'vera'] });
  // The log has the holds as well.
  await rm(join(folderOf(site), 'grants.json'));
  await site.startServer();
  const all = { ...old, ines, vera, c: site.credentials('c'), newOperator: site.credentials('operator') };
  expect(await working(site, all)).toEqual(['newOperator']);
  await Promise.all([seen(site, 'c'), seen(site, 'ines')]);
  expect(await site.cli('doctor')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('access readmit'),
  });
  await expect(access.grant('b', 'host')).rejects.toMatchObject({ code: 'access-held' });
  expect(await readmit(site, '--all', '--except', 'ogla,b')).toMatchObject({
    error: { code: 'unknown-grant' },
  });

  const outcome = { readmitted: ['a', 'c', 'vera'], revoked: ['b', 'olga'], held: ['ines'] };
  expect(await readmit(site, '--all', '--except', 'olga,b', '--dry-run')).toMatchObject(outcome);
  expect(await working(site, { vera })).toEqual([]);
  expect(await readmit(site, '--all', '--except', 'olga,b')).toMatchObject(outcome);
  await online(site, ['a', 'c']);
  await Promise.all([
    access.grant('olga', 'operator'),
    access.grant('ines', 'operator'),
    access.grant('b', 'host'),
  ]);
  expect(await working(site, all)).toEqual(['vera', 'c', 'newOperator']);
});

test.concurrent('a host whose agent has not shown its file is warned of, and is let in with a copy of that file', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  await site.grant('off', 'host');
  const backup = join(site.dir, 'backup');
  await outputOf(site.launch(['backup', 'save', backup]));
  const old = await copyOf(site, 'off');
  const [off, late] = [await site.grant('off', 'host', { rotate: true }), await site.grant('late', 'host')];
  await loseFolder(site);
  await restore(site, backup);
  await site.startServer();

  const { stdout } = await site.cli('doctor');
  expect(stdout).toContain('access is held for a:');
  expect(stdout).not.toContain('is not reporting');
  const warnings = [{ code: 'file-unseen', message: expect.stringMatching(/^no agent of off has /) }];
  expect(await readmit(site, '--all', '--dry-run')).toMatchObject({ warnings });
  expect(await readmit(site, '--all')).toMatchObject({ readmitted: ['a', 'off'], warnings });
  expect(await readmit(site, 'late')).toMatchObject({
    error: { code: 'unknown-grant', hint: expect.stringContaining('--file') },
  });

  expect(await readmit(site, '--file', off, '--file', late)).toMatchObject({
    readmitted: ['late', 'off'],
    warnings: [],
  });
  expect(await working(site, { old, off, late })).toEqual(['off', 'late']);
  await expect(connect({ nats: site.natsUrl, credentials: old })).rejects.toMatchObject({
    hint: expect.stringContaining('grant off --role host --rotate'),
  });
});

test.concurrent('with only the secret left, no old file works until its name is readmitted', async ({
  site,
}) => {
  await site.startServer();
  const { access } = site.quorate;
  await site.startAgents(['a']);
  const [olga, vera] = [await site.grant('olga', 'operator'), await site.grant('vera', 'viewer')];
  const old = { olga, a: await copyOf(site, 'a'), operator: await copyOf(site, 'operator') };
  await Promise.all([access.revoke('olga'), site.grant('a', 'host', { rotate: true })]);
  await loseFolder(site);

  await site.startServer();
  await until('the operator is back', () => access.grant('olga', 'operator'));
  await seen(site, 'a');
  expect(await readmit(site, '--all', '--file', vera)).toMatchObject({ readmitted: ['a', 'vera'] });
  await online(site, ['a']);
  expect(await working(site, { ...old, vera })).toEqual(['vera']);
});

test.concurrent('a backup of version 1 is restored in the same way, and a file that was rotated after it is found', async ({
  site,
}) => {
  const [file, passphrase] = ['test/fixtures/v1/server.backup', join(site.dir, 'passphrase')];
  const backup = await openBackup(file, 'fixture');
  await backup.close();
  const operator = JSON.parse(backup.files['operator.json']);
  const files = {
    operator: join(site.dir, 'old.json'),
    first: join(site.dir, 'first.json'),
    third: site.credentials('a'),
  };
  const fileOfA = (number) =>
    buildCredentials(new Secret(backup.secret), { role: 'host', name: 'a', number }, operator);
  await Promise.all([
    writeFile(passphrase, 'fixture'),
    writeJson(files.operator, operator),
    writeJson(files.first, fileOfA(1)),
    writeJson(files.third, fileOfA(3)),
  ]);

  expect(await restore(site, file, '--passphrase-file', passphrase)).toMatchObject({ held: ['a'] });
  await site.startServer();
  expect(JSON.parse(await readFile(site.credentials('operator'), 'utf8')).ca).toBe(operator.ca);
  expect(await working(site, { operator: files.operator, first: files.first })).toEqual([]);
  expect(await readmit(site, '--all')).toMatchObject({ readmitted: ['a'] });
  expect(await working(site, { first: files.first })).toEqual(['first']);
  site.launchAgent('a');
  await online(site, ['a']);
  expect(await working(site, files)).toEqual(['third']);
});
