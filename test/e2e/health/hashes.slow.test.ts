import { expect } from 'vitest';
import { EtcdClient } from '../../../services/agent/etcd/client.ts';
import { compareHashes } from '../../../services/agent/health/compare-hashes.ts';
import { isUnanimous } from '../../../shared/domain/health/integrity.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { getNewestEtcd } from '../../support/etcd-versions.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';

test.for([
  ['3.4', '3.5'],
  ['3.5', '3.6'],
  ['3.6', '3.7'],
])(
  'etcd %s and %s give equal data the same hash, after deletions and compactions too',
  async (minors, { site }) => {
    const [old, next] = await Promise.all(minors.map(getNewestEtcd));
    await site.startServer();
    await Promise.all([
      site.startAgents(['a'], { etcdBin: old.etcd }),
      site.startAgents(['b', 'c'], { etcdBin: next.etcd }),
    ]);
    const { members, clusterId, endpoints } = await site.form('prod', ['a', 'b', 'c'], { tls: 'off' });
    const voters = members.map((member) => ({ ...member, clusterId, caller: '' }));
    const [etcd, client] = [new EtcdClient(() => undefined), etcdClient(endpoints[0], 10_000)];
    site.onClose(() => [etcd, client].map((it) => it.close()));
    const compare = () =>
      until('all three give a hash', async () => {
        const { signal } = new AbortController();
        const { comparison } = await compareHashes(voters, { etcd, clock: systemClock }, signal);
        return comparison?.hashes.length === 3 && comparison;
      });

    const hashes = new Set<string>();
    for (let round = 0; round < 12; round++) {
      await client.put(`kept-${round % 3}`).value(round);
      await client.put('deleted').value(round);
      // Versions differ in whether a compaction keeps a deletion that it ends on.
      const { header } = await client.delete().key('deleted');
      if (round % 2 === 0) await client.kv.compact({ revision: header.revision });
      if (round % 4 === 0) await client.put('later').value(round);
      const comparison = await compare();
      expect(isUnanimous(comparison), `round ${round}: ${JSON.stringify(comparison)}`).toBe(true);
      hashes.add(comparison.hashes[0].hash);
    }
    expect(hashes.size).toBe(12);
  },
);
