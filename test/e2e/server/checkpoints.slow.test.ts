import { readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'nats';
import { expect } from 'vitest';
import { CHECKPOINT_EVERY, checkpointPath } from '../../../services/server/checkpoint-file.ts';
import { appendMany, longLog } from '../../support/long-log.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const EVENTS = CHECKPOINT_EVERY.entries;

test('a server starts from its checkpoints, and does without those that it cannot trust', async ({
  site,
}) => {
  const pathOf = (part: 'controller' | 'projector') => checkpointPath(join(site.dir, 'server'), part);
  const granted = await site.startServer();
  await site.grant('reader', 'viewer');
  const { ca, user, password } = JSON.parse(await readFile(site.credentials('control-plane'), 'utf8'));
  const nats = await connect({ servers: site.natsUrl, user, pass: password, tls: { ca } });
  site.onClose(() => nats.close());
  // The controller would add its own decisions among those of the story.
  granted.signal('SIGSTOP');
  const log = [...longLog(20, EVENTS)];
  await appendMany(nats, log.values(), EVENTS);
  await nats.close();
  granted.signal('SIGCONT');
  await until('both are written', () => Promise.all([stat(pathOf('controller')), stat(pathOf('projector'))]));

  const ofCluster = (events) => events.filter(({ cluster, seq }) => cluster === 'cluster-1' && seq <= EVENTS);
  const events = ofCluster(await site.events());
  const { operation } = events.find(({ kind }) => kind === 'snapshot-save');
  async function answers() {
    const reader = await site.connectAs('reader');
    const own = [];
    for await (const event of reader.events({ cluster: 'cluster-1' })) own.push(event);
    expect(ofCluster(own)).toEqual(events);
    const { state, snapshot } = await reader.operation(operation);
    return { state, snapshot, past: await reader.clusterAt('cluster-1', EVENTS / 2) };
  }
  const before = await answers();
  expect(before).toMatchObject({ state: 'done', snapshot: { cause: 'manual' } });

  await granted.stop('SIGTERM');
  // Only the log knows of the reader now.
  await rm(join(site.dir, 'server', 'grants.json'));
  const resumed = await site.startServer();
  expect(resumed.stderr.match(/starting from the checkpoint|has lost entries/g)).toEqual(
    Array(2).fill('starting from the checkpoint'),
  );
  expect(await answers()).toEqual(before);

  await resumed.stop('SIGTERM');
  await writeFile(
    pathOf('projector'),
    (await readFile(pathOf('projector'), 'utf8')).replace('voter', 'vogue'),
  );
  const replayed = await site.startServer();
  expect(replayed.stderr).toContain('projector.jsonl is damaged');
  expect(await answers()).toEqual(before);

  await replayed.stop('SIGTERM');
  await rm(join(site.dir, 'server', 'nats', 'jetstream'), { recursive: true });
  await site.startServer();
  expect(await site.quorate.clusters()).toEqual([]);
});
