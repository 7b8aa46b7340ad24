// What a client of this version makes of a later server, and a server of what a later one has stored.

import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { flattenEntry } from '../../../shared/contracts/log.ts';
import { clusterView } from '../../../shared/domain/views/cluster.ts';
import { operationView } from '../../../shared/domain/views/operation.ts';
import { readJson } from '../../../shared/runtime/files.ts';
import { Quorate } from '../../../shared/sdk/client.ts';
import { Scene } from '../../support/scene.ts';

const asSent = (value: unknown) => JSON.parse(JSON.stringify(value));

/** A client whose requests get these answers, in turn. */
const clientGiven = (...answers: object[]) =>
  new Quorate({ request: async () => JSON.stringify(answers.shift()) });

describe('the SDK', () => {
  const scene = Scene.formed('abc');
  const view = asSent(clusterView(scene.assessment));

  test('passes on the fields and words of a view that it does not know', async () => {
    const latest = { id: 'x', cause: 'mirror', takenAt: '2030-01-01T00:00:00Z', bytes: 1, sha256: '' };
    const member = { ...view.members[0], stage: 'hibernating', health: 'slow', role: 'standby', zone: 'b' };
    const snapshots = { ...view.snapshots, latest };
    const data = { ...view, health: 'migrating', members: [member], snapshots, labels: { team: 'x' } };
    expect(await clientGiven({ ok: true, data, took: 1 }).cluster('prod')).toEqual(data);
  });

  test.for([{ health: 7 }, { health: '\u001b[2J' }, { members: null }, { seq: undefined }])(
    'still refuses a view with %j',
    async (fault) => {
      const asking = clientGiven({ ok: true, data: { ...view, ...fault } }).cluster('prod');
      await expect(asking).rejects.toMatchObject({ code: 'answer-unreadable' });
    },
  );

  test('follows an operation through a state that it does not know', async () => {
    const { operation: id } = scene.send('add', { hosts: ['d'] });
    const operation = operationView(id, scene.context.input);
    const answers = ['queued', 'done'].map((state) => ({
      ok: true,
      data: { ...operation, state },
      digest: state,
    }));
    const seen = [];
    await clientGiven(...answers).follow(id, { onProgress: ({ state }) => seen.push(state) });
    expect(seen).toEqual(['queued', 'done']);
  });

  test('throws a refusal under a code that it does not know', async () => {
    const error = { code: 'over-budget', message: 'too dear', hint: 'Pay.', host: 'a' };
    const sending = clientGiven({ ok: false, error: { ...error, owed: 3 } }).send('prod', 'pause', {});
    await expect(sending).rejects.toMatchObject(error);
  });
});

describe('an entry of the log', () => {
  const DECISIONS = 'quorate.evt.cluster.prod';
  const MEMBER = 'quorate.evt.member.prod.a';
  const DONE = { type: 'operation.done', operation: 'x' };
  const NEW = { type: 'cluster.labelled', labels: {} };

  /** A formed cluster, and after that an entry like the last one on `model`, but for `change`. */
  function appended(model: string, change: object, subject = model) {
    const scene = Scene.formed('abc');
    const body = JSON.parse(scene.log.findLast((entry) => entry.subject === model).body);
    scene.append(subject, { ...body, id: 'later', number: body.number + 1 || undefined, ...change });
    const types = flattenEntry(scene.log.at(-1)).map(({ type }) => type);
    return { types, refusal: scene.send('pause').error?.code };
  }

  test.for([
    ['a new type of event', { events: [NEW, DONE] }],
    ['a new word in a known one', { events: [{ type: 'step.closed', step: 'x', outcome: 'skipped' }, DONE] }],
    ['a later format', { v: 2, events: [DONE] }],
  ])('with %s is given to readers whole, and halts its cluster', ([, change]) => {
    const types = change.events.map(({ type }) => type);
    expect(appended(DECISIONS, change)).toEqual({ types, refusal: 'log-newer' });
  });

  test('with a new stage is given to readers, and halts its cluster', () => {
    expect(appended(`${MEMBER}.voter`, { type: 'member.asleep' }, `${MEMBER}.asleep`)).toEqual({
      types: ['member.asleep'],
      refusal: 'log-newer',
    });
  });

  test('with a new type of host event is given to readers', () => {
    expect(appended('quorate.evt.host.a', { type: 'host.labelled' }).types).toEqual(['host.labelled']);
  });

  test.for([
    ['a broken event beside a new one', DECISIONS, { events: [NEW, { type: 'step.opened' }] }],
    ['an event with no type', DECISIONS, { events: [{}] }],
    ['a new stage on the subject of another', `${MEMBER}.voter`, { type: 'member.asleep' }],
    ["a cluster's event on a host's subject", 'quorate.evt.host.a', { type: 'step.opened' }],
  ])('with %s is junk', ([, subject, change]) => {
    expect(appended(subject, change)).toEqual({ types: [], refusal: undefined });
  });
});

test('a file of a later version is told from a damaged one, and neither is changed', async () => {
  const dir = await mkdtemp(join(tmpdir(), 'quorate-later-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const path = join(dir, 'file.json');
  for (const [text, said] of [
    ['{ "v": 2 }', /later version of Quorate: it has format 2/],
    ['{ "v": 1', /is damaged/],
  ]) {
    await writeFile(path, text);
    await expect(readJson(path, z.object({ v: z.literal(1) }))).rejects.toThrow(said);
    expect(await readFile(path, 'utf8')).toBe(text);
  }
});
