import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CheckpointFile } from '../../../services/server/checkpoint-file.ts';
import type { Entry } from '../../../shared/contracts/log.ts';
import { Fleet } from '../../../shared/domain/model/fleet.ts';
import { newAbortController } from '../../../shared/runtime/abort.ts';
import { type CheckpointStore, loadCheckpoint, saveCheckpoint } from '../../../shared/state/checkpoints.ts';
import { LogReader } from '../../../shared/state/log-reader.ts';
import { Broker } from '../../sim/fakes/broker.ts';
import { MemoryBus } from '../../sim/fakes/bus.ts';
import { MemoryCheckpoints } from '../../sim/fakes/checkpoints.ts';
import { Dice } from '../../sim/fakes/dice.ts';
import { Process } from '../../sim/fakes/process.ts';
import { Time } from '../../sim/fakes/time.ts';
import { longLog, type Unlogged } from '../../support/long-log.ts';
import { forAll } from '../../support/property.ts';

const numbered = (entries: Unlogged[]): Entry[] => entries.map((it, index) => ({ ...it, seq: index + 1 }));
const viaJson = (value: unknown) => JSON.parse(JSON.stringify(value));

const recorded: Entry[] = (await readFile('test/fixtures/v1/log.jsonl', 'utf8'))
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));
const long = numbered([...longLog(2, 800)]);

function folded(entries: Entry[], fleet = new Fleet()) {
  for (const entry of entries) fleet.apply(entry);
  return fleet;
}

/** All that a fleet holds, and what its indexes make of it. */
function stateOf(fleet: Fleet) {
  const operations = [...fleet.clusters.values()].flatMap(({ open, finished }) => [...open, ...finished]);
  return viaJson({
    parts: fleet.parts(),
    byHost: [...fleet.hosts.keys()].map((host) => fleet.clustersOn(host).map(({ name }) => name)),
    byAddress: [...fleet.hosts.values()].map(({ address }) => fleet.hostsAt(address)),
    byOperation: operations.map(({ id }) => [
      fleet.clustersWithOperation(id).map(({ name }) => name),
      fleet.hostCommand(id),
    ]),
  });
}

test.for([
  ['every type of event', recorded],
  ['long lives', long],
] as const)(
  'with %s, junk and copies, any checkpoint and its tail give what a full replay gives',
  ([, log]) => {
    expect(folded(log).clusters.size).toBeGreaterThan(1);
    const place = fc.nat(log.length - 1);
    const intruders = fc.array(fc.tuple(place, place, fc.boolean()));
    const check = ([cut, intruders]) => {
      const mixed: Unlogged[] = [...log];
      for (const [at, copied, junk] of intruders)
        mixed.splice(at, 0, junk ? { ...log[copied], body: 'junk' } : log[copied]);
      const entries = numbered(mixed);
      const fleet = folded(entries.slice(0, cut));
      // They are written only after the fleet has moved on.
      const parts = fleet.parts();
      folded(entries.slice(cut), fleet);
      const resumed = new Fleet();
      for (const part of viaJson(parts)) resumed.restore(part);
      expect(stateOf(folded(entries.slice(cut), resumed))).toEqual(stateOf(fleet));
    };
    forAll(fc.tuple(place, intruders), check, 25);
  },
);

describe('a reader', () => {
  /** Follows this log for a minute of virtual time. */
  async function follow(log: Unlogged[], checkpoints: CheckpointStore) {
    const [time, dice] = [new Time(), new Dice(1)];
    const broker = new Broker(time, dice);
    broker.entries = [];
    for (const { subject, body } of log) broker.append(subject, body);
    const clock = new Process('reader', time);
    const bus = new MemoryBus(broker, clock);
    const [readsFrom, warnings] = [[], []];
    const { read } = bus.log;
    bus.log.read = (fromSeq, signal) => readsFrom.push(fromSeq) && read(fromSeq, signal);
    const ignore = () => undefined;
    const logger = { debug: ignore, info: ignore, warn: (text) => warnings.push(text), error: ignore };
    const runtime = { clock, random: dice, log: logger, signal: newAbortController().signal };
    const reader = new LogReader(bus, runtime, { checkpoints });
    void reader.run({ onOpened: ignore, onProgress: ignore });
    await time.run(60_000, () => false);
    expect(stateOf(reader.fleet)).toEqual(stateOf(folded(numbered(log))));
    return { readsFrom, warnings };
  }

  /** It ends on a member's event. */
  const end = long.findIndex(({ seq, subject }) => seq > 100 && subject.includes('.member.')) + 1;
  const saved = long.slice(0, end);
  async function checkpointed() {
    const checkpoints = new MemoryCheckpoints();
    await follow(saved, checkpoints);
    return checkpoints;
  }

  test('reads only what follows its checkpoint, and writes another only after enough entries', async () => {
    const checkpoints = await checkpointed();
    for (const more of [0, checkpoints.every.entries - 1, checkpoints.every.entries]) {
      expect(checkpoints.writes).toBe(1);
      expect(await follow(long.slice(0, end + more), checkpoints)).toEqual({
        readsFrom: [end + 1],
        warnings: [],
      });
    }
    expect(checkpoints.writes).toBe(2);
  });

  const other = [...longLog(2, 200)];
  const lastDecision = saved.findLastIndex(({ subject }) => subject.includes('.cluster.'));
  test.for([
    ['was wiped', []],
    ['lost its tail', saved.slice(0, -1)],
    ['lost its tail and grew again', [...saved.slice(0, -1), ...other]],
    ['is another', other],
    ['lost a decision and got the last event again', saved.with(lastDecision, other[0] as Entry)],
  ] as const)('replays a log that %s, and replaces the checkpoint', async ([, log]) => {
    const checkpoints = await checkpointed();
    expect(await follow(log, checkpoints)).toEqual({
      readsFrom: [1],
      warnings: [expect.stringContaining('has lost entries')],
    });
    expect(await follow(log, checkpoints)).toEqual({ readsFrom: [log.length + 1], warnings: [] });
  });

  test('uses none of a checkpoint that turns out damaged, and goes on if it cannot write one', async () => {
    const checkpoints = await checkpointed();
    const broken = {
      every: checkpoints.every,
      async *read() {
        yield* checkpoints.read();
        throw new Error('it is damaged');
      },
      write: () => Promise.reject(new Error('the disk is full')),
    };
    expect(await follow(saved, broken)).toEqual({
      readsFrom: [1],
      warnings: [expect.stringContaining('it is damaged'), expect.stringContaining('the disk is full')],
    });
  });
});

describe('a checkpoint file', () => {
  async function folder() {
    const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
    onTestFinished(() => rm(dir, { recursive: true }));
    return dir;
  }
  const checkpoint = { fleet: folded(long), landmarks: long.slice(-2) };

  test('gives back what was saved, however large, and an empty fleet before that', async () => {
    const dir = await folder();
    const file = new CheckpointFile(join(dir, 'new', 'checkpoint'), 'build');
    expect((await loadCheckpoint(file)).fleet.seq).toBe(0);
    const landmarks = [{ seq: 1, subject: 'a', body: 'é\n'.repeat(300_000) }];
    await saveCheckpoint(file, { ...checkpoint, landmarks });
    const loaded = await loadCheckpoint(file);
    expect([stateOf(loaded.fleet), loaded.landmarks]).toEqual([stateOf(checkpoint.fleet), landmarks]);
  });

  test('is refused if it is cut short, changed, or from another build or format', async () => {
    const dir = await folder();
    const path = join(dir, 'checkpoint');
    const file = new CheckpointFile(path, 'build');
    await saveCheckpoint(file, checkpoint);
    await expect(loadCheckpoint(new CheckpointFile(path, 'another'))).rejects.toThrow('another build');
    const text = await readFile(path, 'utf8');
    for (const [changed, why] of [
      [text.replace('"v":1', '"v":2'), 'another build'],
      ['', 'damaged'],
      ['\0\0\0\n', 'damaged'],
      [text.slice(0, text.length / 2), 'damaged'],
      [text.slice(0, text.lastIndexOf('\n"') + 1), 'damaged'],
      [text.replace('"paused":false', '"paused":true'), 'damaged'],
      [text.replace('{"cluster":', '{"cluster"'), 'damaged'],
    ]) {
      await writeFile(path, changed);
      await expect(loadCheckpoint(file)).rejects.toThrow(why);
    }
  });

  test('stays as it was if the next cannot be written', async () => {
    const dir = await folder();
    const file = new CheckpointFile(join(dir, 'checkpoint'), 'build');
    await saveCheckpoint(file, checkpoint);
    await mkdir(join(dir, 'checkpoint.draft'));
    await expect(saveCheckpoint(file, { fleet: new Fleet(), landmarks: [] })).rejects.toThrow('EISDIR');
    expect((await loadCheckpoint(file)).fleet.seq).toBe(long.length);
  });
});
