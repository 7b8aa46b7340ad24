import { expect } from 'vitest';
import { connect, QuorateError } from '../../../shared/sdk/index.ts';
import { stagesByHost } from '../../support/agreement.ts';
import { destroy, testOnSharedSite } from '../../support/shared-site.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';

let gate: Awaited<ReturnType<Site['gatedEtcd']>>;

const test = testOnSharedSite(async (site) => {
  gate = await site.gatedEtcd('a');
  await site.startServer();
  await site.startAgents(['a'], { etcdBin: gate.path });
});

/** Consumes an iterator in the background. */
function gather<T>(iterator: AsyncIterable<T>) {
  const items: T[] = [];
  const ended = (async () => {
    for await (const item of iterator) items.push(item);
  })();
  return { items, ended };
}

const neverBoots = { hosts: ['x'], awaitHosts: true };

test('a command is answered once it is in the log, and its operation can be awaited', async ({ site }) => {
  await gate.shut();
  const receipt = await site.quorate.send('prod', 'form', { hosts: ['a'], by: 'a test' });
  expect(receipt).toMatchObject({ ok: true, changed: true, done: false });
  expect(await site.quorate.cluster('prod')).toMatchObject({
    health: 'forming',
    operation: { id: receipt.operation, kind: 'form', by: 'operator' },
  });
  expect(await site.events('prod')).toContainEqual(
    expect.objectContaining({ type: 'operation.opened', operation: receipt.operation, seq: receipt.seq }),
  );

  const stages = [];
  const waited = receipt.wait({ onProgress: (operation) => stages.push(stagesByHost(operation).a) });
  await until('progress shows that a has accepted', () => stages.includes('accepted'));
  await gate.open();
  expect(await waited).toMatchObject({ id: receipt.operation, state: 'done' });
  expect(stages.at(-1)).toBe('voter');
  expect(await site.quorate.operation(receipt.operation)).toMatchObject({
    state: 'done',
    clusters: ['prod'],
  });
});

test('a refusal is thrown with its code and a hint', async ({ site }) => {
  const error = await site.quorate.send('prod', 'form', { hosts: ['typo'] }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(QuorateError);
  expect(error).toMatchObject({ code: 'unknown-host', hint: expect.stringContaining('--await-hosts') });
  await expect(site.quorate.operation('nothing')).rejects.toMatchObject({ code: 'unknown-operation' });
  await expect(connect({ nats: `nats://127.0.0.1:${site.ports.take()}` })).rejects.toMatchObject({
    code: 'unreachable',
  });
});

test('waiting for a form ends with an error when the cluster is destroyed', async ({ site }) => {
  const receipt = await site.quorate.send('prod', 'form', neverBoots);
  const outcome = expect(receipt.wait()).rejects.toMatchObject({ code: 'superseded' });
  await destroy(site, 'prod');
  await outcome;
});

test('watch yields each change of a view, and ends with the cluster', async ({ site }) => {
  await gate.shut();
  await site.quorate.send('prod', 'form', { hosts: ['a'] });
  const { items: views, ended } = gather(site.quorate.watch('prod'));
  await until('it has yielded the forming cluster', () => views.at(-1)?.health === 'forming');
  await gate.open();
  await until('it has yielded the settled cluster', () => views.at(-1).settled);
  await destroy(site, 'prod');
  await ended;

  for (const [index, view] of views.slice(1).entries()) {
    expect(view).not.toEqual(views[index]);
    expect(view.seq).toBeGreaterThanOrEqual(views[index].seq);
  }
});

test('events are read from the start or from a sequence, and followed', async ({ site }) => {
  await gate.open();
  const { seq: fromSeq } = await site.quorate.send('other', 'form', neverBoots);
  const stop = new AbortController();
  const followed = gather(site.quorate.events({ cluster: 'followed', follow: true, signal: stop.signal }));
  await site.form('followed', ['a']);
  await destroy(site, 'followed');

  const all = await site.events();
  expect(all[0]).toMatchObject({ seq: 1, type: 'access.granted', name: 'operator' });
  const read = async (options) => {
    const { items, ended } = gather(site.quorate.events(options));
    return ended.then(() => items);
  };
  expect(await read({ fromSeq })).toEqual(all.filter(({ seq }) => seq >= fromSeq));
  expect(await read({ fromSeq: all.at(-1).seq + 1 })).toEqual([]);

  const own = all.filter(({ cluster }) => cluster === 'followed');
  await until('the follower has caught up', () => followed.items.length >= own.length);
  expect(followed.items).toEqual(own);
  stop.abort();
  await expect(followed.ended).rejects.toMatchObject({ name: 'AbortError' });
});

test('an AbortSignal ends every kind of call with its reason, and calls nothing off', async ({ site }) => {
  const { quorate } = site;
  const receipt = await quorate.send('prod', 'form', neverBoots);
  const [stop, reason] = [new AbortController(), new Error('enough')];
  const { signal } = stop;
  const streams = [
    quorate.watch('prod', { signal }),
    quorate.watchHosts({ signal }),
    quorate.watchOperation(receipt.operation, { signal }),
    quorate.events({ follow: true, signal }),
  ].map(gather);
  const open = [receipt.wait({ signal }), quorate.wait('prod', ['available'], { signal })];
  await until('each stream has yielded', () => streams.every(({ items }) => items.length > 0));
  stop.abort(reason);

  const outcomes = await Promise.allSettled([
    ...open,
    ...streams.map(({ ended }) => ended),
    connect({ credentials: site.credentials('operator'), signal }),
    quorate.send('unsent', 'form', neverBoots, { signal }),
    quorate.sendToHost('a', 'drain', {}, { signal }),
    quorate.cluster('prod', { signal }),
    quorate.clusters({ signal }),
    quorate.hosts({ signal }),
    quorate.operation(receipt.operation, { signal }),
    gather(quorate.events({ signal })).ended,
  ]);
  expect(outcomes).toEqual(outcomes.map(() => ({ status: 'rejected', reason })));
  expect(await quorate.clusters()).toMatchObject([{ name: 'prod', operation: { state: 'running' } }]);
});

test('close ends the calls that are open', async ({ site }) => {
  const quorate = await connect({ credentials: site.credentials('operator') });
  const streams = [gather(quorate.watchHosts()), gather(quorate.events({ follow: true }))];
  await until('each stream has yielded', () => streams.every(({ items }) => items.length > 0));
  const outcomes = Promise.allSettled(streams.map(({ ended }) => ended));
  await quorate.close();
  expect(await outcomes).toMatchObject([{ reason: { code: 'closed' } }, { reason: { code: 'closed' } }]);
});

test('a repeated id changes nothing, even after a destroy, and serves no other command', async ({ site }) => {
  const send = (more = {}) => site.quorate.send('keyed', 'form', { ...neverBoots, id: 'deploy-1', ...more });
  const answers = await Promise.all([send(), send(), send()]);
  const { operation } = answers[0];
  expect(answers.map((answer) => answer.operation)).toEqual([operation, operation, operation]);
  expect(answers.filter(({ changed }) => changed)).toHaveLength(1);
  await expect(send({ hosts: ['y'] })).rejects.toMatchObject({ code: 'id-reused' });

  await destroy(site, 'keyed');
  expect(await send()).toMatchObject({ changed: false, operation });
  expect(await site.quorate.clusters()).toEqual([]);
});
