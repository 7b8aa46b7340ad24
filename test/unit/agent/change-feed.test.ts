import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { ChangeFeed } from '../../../services/agent/snapshots/change-feed.ts';
import { CHANGES } from '../../../shared/contracts/changes.ts';
import { decodeChanges } from '../../../shared/etcd/changes.ts';
import { EtcdError } from '../../../shared/etcd/client.ts';
import { sleep, systemClock } from '../../../shared/runtime/clock.ts';

/** A feed on an etcd at revision `current`, whose watch gives `script` and then waits, or fails with `error`. */
function feedOn({
  current = 5,
  after = undefined,
  script = [],
  error = undefined,
  leaseTtl = async (_, id) => Number(id),
}) {
  const ending = new AbortController();
  onTestFinished(() => ending.abort());
  const watched = { from: undefined };
  const etcd = {
    read: async () => undefined,
    status: async () => ({ revision: current }),
    authRevision: async () => 1,
    leaseTtl,
    async *watch(_, from, signal) {
      watched.from = from;
      yield script.map((it) => ({ late: false, events: [Buffer.of(1)], leases: [], ...it }));
      if (error) throw error;
      await sleep(systemClock, Infinity, signal);
    },
  };
  const deps = { etcd, clock: systemClock, log: pino({ enabled: false }), signal: ending.signal };
  return { feed: new ChangeFeed(deps, {}, 'one', after), watched };
}

test('a feed watches from one revision early, leaves that one out, and marks what it has caught up on', async () => {
  const { feed, watched } = feedOn({ after: 3, script: [3, 4, 5, 6].map((revision) => ({ revision })) });
  expect([await feed.next(), watched.from]).toMatchObject([{ after: 3, last: 6 }, 3]);
  expect(decodeChanges(feed.batch).revisions.map(({ revision, late }) => [revision, late])).toEqual([
    [4, true],
    [5, true],
    [6, false],
  ]);
});

test.for([
  [
    'a compaction',
    { after: 3, error: new EtcdError('refused', 'required revision has been compacted') },
    'changes-gap',
  ],
  ['a revision that etcd skips', { after: 3, script: [{ revision: 5 }] }, 'changes-gap'],
  ['a long backlog', { after: 3, current: 4 + CHANGES.backlogRevisions }, 'changes-gap'],
  ['an etcd that has lost writes', { after: 6 }, 'revision-went-back'],
])('%s is never bridged', async ([, etcd, code]) => {
  await expect(feedOn(etcd).feed.next()).rejects.toMatchObject({ code });
});

test('the last changes of a dying cluster are handed over, without the leases that it cannot look up', async () => {
  const error = new EtcdError('unreachable', 'the connection was lost');
  const leaseTtl = (_, id) => (id === '20' ? Promise.reject(error) : Promise.resolve(Number(id)));
  const { feed } = feedOn({ after: 4, script: [{ revision: 5, leases: ['10', '20'] }], error, leaseTtl });
  expect(await feed.next()).toMatchObject({ last: 5 });
  expect(decodeChanges(feed.batch).leases).toEqual([{ id: '10', ttl: 10 }]);
  await expect(feed.next()).rejects.toBe(error);
});

test('the time of a lease is asked for again after an election', async () => {
  const answers = [new EtcdError('unreachable', 'no answer in time')];
  const leaseTtl = async () => (answers.length > 0 ? Promise.reject(answers.pop()) : 86_400);
  const { feed } = feedOn({ after: 4, script: [{ revision: 5, leases: ['10'] }], leaseTtl });
  await feed.next();
  expect(decodeChanges(feed.batch).leases).toEqual([{ id: '10', ttl: 86_400 }]);
});
