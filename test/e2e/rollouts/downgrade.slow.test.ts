import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { etcdctlFlags } from '../../support/etcd-credentials.ts';
import { etcdRelease } from '../../support/etcd-versions.ts';
import { formWhole } from '../../support/health.ts';
import { C, clientUrl, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import { findEtcdProcess, offering, readVersions, waitForRolloutSteps } from '../../support/rollout.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
const [v35, v36] = [await etcdRelease('3.5'), await etcdRelease('3.6')];
const PLAIN = { tls: 'off' };

const clusterVersion = async (site: Site, host: string) =>
  (await (await fetch(`http://127.0.0.1:${site.firstPort(host)}/version`)).json()).etcdcluster;

test.concurrent('a downgrade that is called off is cancelled in etcd, and the members can go up again', async ({
  site,
}) => {
  const [wire] = await Promise.all([tripwire(site), site.startServer()]);
  await site.startAgents(HOSTS, { ...wire.setup, ...offering([v36, v35]) });
  await formWhole(site, C, HOSTS);
  const writer = writeThroughout(site, HOSTS);
  const isEnabled = async () => {
    const urls = HOSTS.map((host) => clientUrl(site, host));
    const { code, stdout } = await site.spawn([
      v36.etcdctl,
      ...etcdctlFlags(urls),
      'endpoint',
      'status',
      '-w',
      'json',
    ]).exited;
    return code === 0 && JSON.parse(stdout).some(({ Status }) => Status.downgradeInfo?.enabled);
  };

  const aboutToHandOver = wire.hold('moveLeader', 'before');
  await site.quorate.send(C, 'downgrade', { to: '3.5' });
  await waitForRolloutSteps(site, C, 2);
  const leader = await aboutToHandOver();
  expect(await isEnabled()).toBe(true);
  await succeeds(site, 'cancel', C);
  leader.release();
  await succeeds(site, 'upgrade', C, '--to', '3.6');
  await until('the downgrade is cancelled', async () => !(await isEnabled()));
  expect(await readVersions(site, HOSTS)).toEqual(HOSTS.map(() => v36.version));
  await expectSettled(site, HOSTS, writer);
});

test.concurrent('a member is replaced in the middle of a downgrade', async ({ site }) => {
  await site.startServer();
  await site.startAgents([...HOSTS, 'd'], offering([v36, v35]));
  const { leader } = await formWhole(site, C, HOSTS);
  const writer = writeThroughout(site, [...HOSTS, 'd']);
  const downgrade = await site.quorate.send(C, 'downgrade', { to: '3.5' });
  await waitForRolloutSteps(site, C, 1);
  await succeeds(site, 'replace', C, leader, 'd');
  await downgrade.wait();
  const hosts = [...HOSTS, 'd'].filter((host) => host !== leader);
  expect(await readVersions(site, hosts)).toEqual(hosts.map(() => v35.version));
  await expectSettled(site, hosts, writer);
});

/** etcd 3.6, whose first run is a script that fails as `body` says. `$etcd` is the real one. */
async function failingOnce(site: Site, body: string) {
  const etcd = join(site.dir, 'etcd-3.6');
  const script = `etcd='${v36.etcd}'
if [ "$1" = --version ] || [ -e '${etcd}.ran' ]; then exec "$etcd" "$@"; fi
touch '${etcd}.ran'
${body}
echo 'panic: a bad build' >&2
exit 2`;
  await writeFile(etcd, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { etcd };
}

test.concurrent('a member that fails after the cluster has moved on stays on the newer version', async ({
  site,
}) => {
  const raised = `"$etcd" "$@" 2>'${site.dir}/output' &
until grep -q 'updated storage version' '${site.dir}/output'; do sleep 0.02; done
kill $!; wait $!`;
  await site.startServer();
  await site.startAgents(['a'], offering([v35, await failingOnce(site, raised)]));
  await formWhole(site, C, ['a'], PLAIN);

  const { code, stderr } = await site.cli('upgrade', C, '--to', '3.6', '--allow-downtime');
  expect([code, stderr]).toEqual([1, expect.stringContaining(`so a stays on ${v36.version}`)]);
  expect(stderr).toContain('panic: a bad build');
  const view = await site.quorate.wait(C, ['healthy'], { timeoutMs: 45_000 });
  expect(view.members).toMatchObject([{ version: v36.version }]);
});

test.concurrent('a member that has answered on the newer version still goes back while its data allows', async ({
  site,
}) => {
  // The real 3.5 answers in its place, so every member has started, and the cluster's version is what it was.
  const answered = `'${v35.etcd}' $(printf '%s\\n' "$@" | sed 's/^--watch-/--experimental-watch-/') &
until [ -e '${site.dir}/fail' ]; do sleep 0.02; done
kill $!; wait $!`;
  await site.startServer();
  await site.startAgents(['a'], offering([v35, await failingOnce(site, answered)]));
  await formWhole(site, C, ['a'], PLAIN);

  const upgrade = site.launch(['upgrade', C, '--to', '3.6', '--allow-downtime']);
  await site.viewWhere(C, ({ members }) => members[0].version === v36.version);
  await writeFile(join(site.dir, 'fail'), '');
  expect(await upgrade.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('was put back') });
  await site.viewWhere(
    C,
    ({ health, members }) => health === 'healthy' && members[0].version === v35.version,
  );
  expect(await clusterVersion(site, 'a')).toBe('3.5.0');
});

test.concurrent('keys of the v2 API stop an upgrade to 3.6 until they are deleted', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a'], offering([v35, v36]));
  await formWhole(site, C, ['a'], { ...PLAIN, set: { 'snapshot-count': 100, GOGC: 55 } });
  const restart = (...args: string[]) => succeeds(site, 'restart', C, '--allow-downtime', ...args);
  async function withV2(method: string) {
    await restart('--set', 'enable-v2=true');
    const response = await fetch(`http://127.0.0.1:${site.firstPort('a')}/v2/keys/old?value=1`, { method });
    expect(response.ok).toBe(true);
    await restart('--unset', 'enable-v2');
  }
  const upgrade = () => site.cli('upgrade', C, '--to', '3.6', '--allow-downtime');

  await withV2('PUT');
  expect(await upgrade()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('custom content in v2store'),
  });
  await withV2('DELETE');
  expect(await upgrade()).toMatchObject({ code: 0 });
  const { pid } = await findEtcdProcess(site, 'a');
  expect((await readFile(`/proc/${pid}/environ`, 'utf8')).split('\0')).toContain('GOGC=55');
});
