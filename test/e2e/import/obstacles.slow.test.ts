import { utimes } from 'node:fs/promises';
import { expect } from 'vitest';
import { cliJson } from '../../support/certificates.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { findEtcdProcess } from '../../support/rollout.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

/** Expects an import to be refused with this code, and to leave neither a record nor a stopped etcd. */
async function expectRefusal(site, cluster, code: string, ...args: string[]) {
  const running = cluster.untouched;
  const result = await site.cli('import', 'prod', '--yes', '--json', ...args);
  const answer = JSON.parse(result.stdout);
  expect([result.code, answer.error?.code], result.stdout).toEqual([1, code]);
  expect(await site.quorate.clusters()).toEqual([]);
  expect(cluster.untouched).toEqual(running);
  return answer;
}

test.concurrent('an unlisted member, a wrong host, an alarm and a dead member are each named, and nothing is touched', async ({
  site,
}) => {
  const flags = () => ({ 'quota-backend-bytes': '200000' });
  const cluster = await ExistingCluster.start(site, HOSTS, { flags, spares: ['d'] });
  const refused = (code: string, hosts = 'a,b,c') => expectRefusal(site, cluster, code, '--hosts', hosts);

  expect((await site.cli('adopt', 'prod')).stderr).toContain('quorate import prod');
  expect((await cluster.import()).code).toBe(2);
  expect((await refused('member-not-listed', 'a,b')).error.message).toContain(cluster.on('c').peerUrl);
  expect((await refused('etcd-not-found', 'a,b,c,d')).error.host).toBe('d');
  await refused('unknown-host', 'a,b,c,e');

  await until('the quota is reached', async () => {
    const { stderr } = await site.etcdctl(cluster.endpoints, 'put', 'big', 'x'.repeat(100_000));
    return stderr.includes('database space exceeded');
  });
  expect((await refused('cluster-unhealthy')).error.message).toContain('NOSPACE');

  await cluster.ctl('alarm', 'disarm');
  await cluster.on('c').process.stop();
  const { found } = await refused('etcd-not-found');
  expect(found.members.map(({ host }) => host)).toEqual(['a', 'b']);
});

test.concurrent('a setting that cannot be kept is refused by name, until the operator drops it', async ({
  site,
}) => {
  const flags = () => ({ 'strict-reconfig-check': 'false' });
  const cluster = await ExistingCluster.start(site, ['a'], { flags });

  const { error, found } = await expectRefusal(site, cluster, 'setting-not-kept', '--hosts', 'a');
  expect(error.message).toContain('strict-reconfig-check=false');
  expect(found.obstacles.map(({ code }) => code)).toEqual(['setting-not-kept', 'quorum-at-risk']);
  const { code, stdout } = await cluster.import('--dry-run');
  expect(code).toBe(1);
  expect(stdout).toContain(cluster.on('a').folder);
  expect(stdout).toContain('--allow-downtime');

  await cluster.ctl('put', 'key', 'kept');
  await cluster.takeOver('--unset', 'strict-reconfig-check', '--allow-downtime');
  expect(await cluster.ctl('get', 'key')).toContain('kept');
});

test.concurrent('a CA that the clients do not trust is refused, and so is one cluster under two names', async ({
  site,
}) => {
  const cluster = await ExistingCluster.start(site, ['a'], { tls: 'two-cas' });
  const { cert, key } = cluster.cas.peer;

  await expectRefusal(site, cluster, 'ca-unusable', '--hosts', 'a', '--ca-cert', cert, '--ca-key', key);

  expect((await cluster.import('--observe')).code).toBe(0);
  const { code, stderr } = await site.cli('import', 'other', '--hosts', 'a', '--observe');
  expect([code, stderr]).toEqual([1, expect.stringContaining('under the name prod')]);
});

test.concurrent('a key is refused where its certificates would lock clients out, or drop a check', async ({
  site,
}) => {
  const flags = () => ({
    'peer-cert-allowed-cn': 'peer',
    'cipher-suites': 'TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256',
  });
  const cluster = await ExistingCluster.start(site, ['a'], { tls: 'one-ca', flags, keyKind: 'rsa' });
  const withKey = ['--allow-downtime', ...cluster.caFlags];
  const refusal = async (...more: string[]) =>
    JSON.parse((await cluster.import('--yes', '--json', ...withKey, ...more)).stdout).error.message;

  const { found } = await expectRefusal(site, cluster, 'setting-not-kept', '--hosts', 'a', ...withKey);
  expect(found.obstacles).toHaveLength(2);

  // The same holds if the key is given later.
  await cluster.takeOver('--allow-downtime');
  expect(await refusal()).toContain('cipher-suites=');
  await cliJson(site, 'restart', 'prod', '--unset', 'cipher-suites', '--allow-downtime');
  expect(await refusal()).toContain('peer-cert-allowed-cn=peer');
  const { stdout, stderr } = await cluster.takeOver(...withKey, '--unset', 'peer-cert-allowed-cn');
  expect(stdout).toContain('prod is healthy');
  expect(stderr).toContain('cert rotate-ca prod --keep-ca');
  expect((await findEtcdProcess(site, 'a')).commandLine).not.toContain('skip-client-san');
});

test.concurrent('a file of CAs that has changed since etcd read it is in the way', async ({ site }) => {
  const cluster = await ExistingCluster.start(site, ['a'], { tls: 'one-ca' });
  const later = new Date(Date.now() + 5000);
  await utimes(cluster.client.ca, later, later);

  const { error } = await expectRefusal(site, cluster, 'config-changed', '--hosts', 'a', '--allow-downtime');

  expect(error.message).toContain(cluster.client.ca);
});
