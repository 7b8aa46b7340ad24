import { appendFile, mkdir, mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { test as base, expect } from 'vitest';
import { BinaryStore } from '../../../services/agent/etcd/binaries/store.ts';
import { chooseBinary } from '../../../services/agent/host/checks/binary.ts';
import { agentPaths } from '../../../services/agent/host/options.ts';
import { clusterAssignments } from '../../../shared/domain/engine/assignments.ts';
import { writeJson } from '../../../shared/runtime/files.ts';
import { Scene } from '../../support/scene.ts';

const [first, second] = clusterAssignments(Scene.formed('abc').cluster).map((it) => ({
  ...it,
  clusterVersion: undefined,
}));

/** A host whose etcd is a script that can only say its version. */
async function hostIn(root: string) {
  const installed = join(root, 'etcd');
  const options = { host: 'a', dir: join(root, 'agent'), etcdDir: join(root, 'data'), etcdBins: [installed] };
  const paths = agentPaths(options);
  await mkdir(paths.records, { recursive: true });
  const host = {
    installed,
    stock: new BinaryStore(options, async () => undefined),
    restartAgent() {
      host.stock = new BinaryStore(options, async () => undefined);
      return host.stock.open();
    },
    /** In place, as `cp` would. */
    install: (version: string, more = '') =>
      writeFile(installed, `#!/bin/sh\n${more}\necho 'etcd Version: ${version}'\n`, { mode: 0o755 }),
    choose: (member, etcdVersion?: string) =>
      chooseBinary(
        { options, binaryStore: host.stock },
        { ...member, spec: { ...member.spec, etcdVersion } },
      ),
    async start(member, etcdVersion?: string) {
      const program = await host.choose(member, etcdVersion);
      await host.stock.pin(member, program);
      await mkdir(join(paths.data(member), 'member', 'wal'), { recursive: true });
      return program;
    },
    end: (member, intent: string) =>
      writeJson(paths.record(member), {
        ...{ v: 1, assignment: { ...member, intent }, stage: 'stopped', launched: true, hasStarted: true },
        ...{ retired: { at: '2030-01-01T00:00:00Z' }, outbox: [] },
      }),
    copies: async () =>
      (await readdir(paths.programs)).flatMap((name) => /^([\d.]+)-/.exec(name)?.[1] ?? []).sort(),
  };
  await host.install('3.4.23');
  return host;
}

const test = base.extend<{ host: Awaited<ReturnType<typeof hostIn>> }>({
  host: async ({ task: _ }, use) => {
    const root = await mkdtemp(join(tmpdir(), 'quorate-stock-'));
    await use(await hostIn(root));
    await rm(root, { recursive: true });
  },
});

test('a member keeps its version when the program is overwritten or deleted', async ({ host }) => {
  await host.start(first);
  await host.install('3.4.30');
  expect(await host.stock.versions()).toEqual(['3.4.30', '3.4.23']);
  expect(await host.choose(first, '3.4')).toMatchObject({ version: '3.4.23' });
  expect(await host.choose(second)).toMatchObject({ version: '3.4.30' });

  await rm(host.installed);
  await host.restartAgent();
  expect(await host.choose(first)).toMatchObject({ version: '3.4.23' });
});

test('members share a copy, and a rebuild of the same version replaces it', async ({ host }) => {
  await Promise.all([host.start(first), host.start(second)]);
  expect(await host.copies()).toEqual(['3.4.23']);
  const before = await host.stock.lastRunBy(first);
  await host.install('3.4.23', '# with a security fix');
  await host.start(first);
  await host.start(second);
  expect(await host.stock.lastRunBy(first)).not.toEqual(before);
  expect(await host.copies()).toEqual(['3.4.23']);
});

test('the version before an upgrade is kept to go back to, and no older one', async ({ host }) => {
  await host.start(first);
  for (const version of ['3.5.16', '3.6.4']) {
    await host.install(version);
    await host.start(first, version);
  }
  expect(await host.copies()).toEqual(['3.5.16', '3.6.4']);
  expect(await host.choose(first, '3.5.16')).toMatchObject({ version: '3.5.16' });
});

test('a damaged copy is made anew, and never run or replaced by another version', async ({ host }) => {
  await host.start(first);
  const { copy } = await host.stock.lastRunBy(first);
  await appendFile(copy.path, 'torn');
  expect(await host.stock.maintain(first, '3.4.23')).toBeUndefined();
  expect(await host.stock.lastRunBy(first)).toEqual({ version: '3.4.23', copy });

  await appendFile(copy.path, 'torn');
  await host.install('3.5.16');
  expect(await host.stock.maintain(first, '3.4.23')).toMatchObject({ code: 'binary-not-kept' });
  expect(await host.choose(first)).toMatchObject({ code: 'version-mismatch' });
});

test('a program that does not run from elsewhere is run where it is, with a warning', async ({ host }) => {
  await host.install('3.4.23', `[ "\${0%/*}" = '${dirname(host.installed)}' ] || exit 1`);
  expect(await host.stock.prepareFile(await host.start(first))).toMatchObject({ path: host.installed });
  expect(await host.stock.maintain(first, '3.4.23')).toMatchObject({ code: 'binary-not-kept' });
  expect(await host.copies()).toEqual([]);
});

test.for([
  ['retire', ['3.5.16']],
  ['release', ['3.4.23', '3.5.16']],
])('after a member’s %s the copies are %s', async ([intent, left], { host }) => {
  await host.start(first);
  await host.install('3.5.16');
  await host.end(first, intent);
  await host.restartAgent();
  expect(await host.copies()).toEqual(left);
});
