import { setTimeout as delay } from 'node:timers/promises';
import { Etcd3 } from 'etcd3';
import { expect } from 'vitest';
import { formWhole } from '../../support/health.ts';
import { STEADY_LEADER } from '../../support/rollout.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
const WRITERS = 3;
/** Each writer has one call in flight as each member stops, and one as leadership moves. */
const MOST_IN_FLIGHT = WRITERS * (HOSTS.length + 1);

test.concurrent.for(['on', 'off'])(
  'with TLS %s, a client from etcdOptions loses only calls in flight to a restart, and writes nothing twice',
  async (tls, { site }) => {
    await site.startServer();
    await site.startAgents(HOSTS);
    await formWhole(site, 'prod', HOSTS, { tls, set: STEADY_LEADER });
    const options = await site.quorate.etcdOptions('prod');
    const etcd = new Etcd3({
      ...options,
      defaultCallOptions: ({ isStream }) => (isStream ? {} : { deadline: Date.now() + 5000 }),
    });
    site.onClose(() => etcd.close());
    const watched = new Set<string>();
    (await etcd.watch().prefix('key/').create()).on('put', ({ key }) => watched.add(String(key)));

    const acknowledged: string[] = [];
    const failures: string[] = [];
    let writing = true;
    const writers = Array.from({ length: WRITERS }, async (_, writer) => {
      for (let n = 0; writing; n++) {
        const key = `key/${writer}/${n}`;
        await etcd
          .put(key)
          .value(n)
          .then(
            () => acknowledged.push(key),
            ({ message }) => failures.push(message),
          );
        await delay(5);
      }
    });
    await until('writes flow', () => acknowledged.length > 20);
    await (await site.quorate.send('prod', 'restart', {})).wait();
    const count = acknowledged.length;
    await until('writes flow afterwards', () => acknowledged.length > count + 20);
    writing = false;
    await Promise.all(writers);

    expect(failures.length, failures.join('\n')).toBeLessThanOrEqual(MOST_IN_FLIGHT);
    const { kvs } = await etcd.getAll().prefix('key/').exec();
    expect(kvs.filter(({ version }) => version !== '1')).toEqual([]);
    expect(kvs.map(({ key }) => String(key))).toEqual(expect.arrayContaining(acknowledged));
    await until('the watch has seen every write', () => acknowledged.every((key) => watched.has(key)));
  },
);
