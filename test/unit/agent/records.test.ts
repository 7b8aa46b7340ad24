import { mkdir, mkdtemp, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test as base, expect } from 'vitest';
import { BinaryStore } from '../../../services/agent/etcd/binaries/store.ts';
import { ensureAgentFolder, openAgentFolder } from '../../../services/agent/host/agent-folder.ts';
import { systemMachine } from '../../../services/agent/host/machine.ts';
import { agentPaths } from '../../../services/agent/host/options.ts';
import { preflight } from '../../../services/agent/member/preflight.ts';
import { clusterAssignments } from '../../../shared/domain/engine/assignments.ts';
import { readLockHolder } from '../../../shared/runtime/lock.ts';
import { Scene } from '../../support/scene.ts';

/** A founder that, as far as the log knows, has never run. */
function founder() {
  const scene = new Scene();
  scene.send('form', { hosts: ['a'] });
  scene.run('bootstrap a');
  return clusterAssignments(scene.cluster)[0];
}
const assignment = founder();
const fresh = { v: 1, assignment, stage: 'accepted', launched: false, hasStarted: false, outbox: [] };

const test = base.extend({
  options: async ({ task: _ }, use) => {
    const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
    const options = { host: 'a', address: '10.0.0.1', dir, etcdDir: join(dir, 'etcd'), etcdBins: [] };
    await openAgentFolder(options);
    await use(options);
    await rm(dir, { recursive: true });
  },
  file: ({ options }, use) => use(agentPaths(options).record(assignment)),
});

/** One run of an agent on the folder. */
async function start(options) {
  const said = [];
  const site = { options, binaryStore: new BinaryStore(options, async () => undefined) };
  const machine = systemMachine(site, 'agent-a', undefined, undefined, {
    error: ({ code }) => said.push(code),
  });
  return { machine, said, records: await machine.loadRecords() };
}

/** What the agent makes of its empty data folder, on a host that passes its checks. */
async function preflightResult(machine, record) {
  const certifier = { checkStart: async () => undefined };
  const result = await preflight(
    assignment,
    record,
    { certificates: certifier },
    {
      machine: { ...machine, check: async () => undefined },
    },
  );
  return result.code ?? result;
}

test.for(['', '{"v": 1, "assig', '{"v": 2}'])(
  'a record of %j is reported, and never written to',
  async (text, { options, file }) => {
    await writeFile(file, text);
    const { machine, said, records } = await start(options);
    expect([said, records]).toEqual([['file-unreadable'], []]);
    await machine.saveRecord(fresh);
    expect(await machine.check(assignment)).toMatchObject({ code: 'file-unreadable', host: 'a' });
    await machine.dropRecord(fresh);
    expect((await start(options)).records).toMatchObject([{ assignment: { member: assignment.member } }]);
    expect(await readFile(file, 'utf8')).toBe(text);
  },
);

test('a member whose record was unreadable never starts on an empty folder, in this run or the next', async ({
  options,
  file,
}) => {
  expect(await preflightResult((await start(options)).machine, fresh)).toBe('first-start');

  await writeFile(file, 'damaged');
  const { machine } = await start(options);
  await machine.saveRecord(fresh);
  await rm(file);
  expect(await preflightResult(machine, fresh)).toBe('data-damaged');
  const next = await start(options);
  expect(await preflightResult(next.machine, next.records[0])).toBe('data-lost');
});

test.for([
  [0, 'voter'],
  [1, 'stopped'],
])(
  'a record that is readable again gives way only to an interim one that is ahead (by %i)',
  async ([lead, stage], { options, file }) => {
    await writeFile(file, 'damaged');
    const decision = { id: 'f00', generation: assignment.decision.generation + lead };
    await (await start(options)).machine.saveRecord({
      ...fresh,
      stage: 'stopped',
      assignment: { ...assignment, decision },
    });
    await writeFile(file, JSON.stringify({ ...fresh, stage: 'voter', hasStarted: true }));
    expect((await start(options)).records).toMatchObject([{ stage, hasStarted: true }]);
  },
);

test('an unreadable record lets no mistyped --etcd-dir through', async ({ options, file }) => {
  await writeFile(file, 'damaged');
  const moved = { ...options, etcdDir: join(options.dir, 'elsewhere') };
  await expect(openAgentFolder(moved)).rejects.toMatchObject({ code: 'etcd-dir-changed' });
  await mkdir(agentPaths(moved).data(assignment), { recursive: true });
  expect(await openAgentFolder(moved)).toBeTypeOf('string');
});

test('several members may find the folder emptied at once', async ({ options }) => {
  const [agent, { dev }] = [await openAgentFolder(options), await stat(options.dir)];
  await rm(options.dir, { recursive: true });
  await Promise.all(Array.from({ length: 5 }, () => ensureAgentFolder(options, agent, dev)));
  expect(await openAgentFolder(options)).toBe(agent);
  expect(await readLockHolder(options.dir)).toBe(process.pid);
});
