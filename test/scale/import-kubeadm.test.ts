import { existsSync } from 'node:fs';
import { expect } from 'vitest';
import { outputOf } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { KubeadmNode, kubeadm, MANIFEST, PKI } from '../support/kubeadm.ts';
import { HOW_TO_GET_IT, startLoad } from '../support/kubernetes.ts';
import { test } from '../support/network-test.ts';
import { AGENT } from '../support/old-host.ts';
import type { Child } from '../support/process.ts';
import { until } from '../support/until.ts';

const RESTORED = '/var/lib/etcd-restored';

/** Runs the command for root that `quorate` has printed, on these nodes at once. */
async function runPrinted(quorate: Child, nodes: KubeadmNode[]) {
  const find = () => /Run this as root on \w: (.*)\n/.exec(quorate.stderr);
  const [, command] = await until('a command for root is printed', find, 120_000);
  return nodes.map(({ machine }) => machine.launch(['sh', '-c', command]));
}

test("kube-apiserver loses nothing while kubeadm's etcd is observed, handed back, taken over and restarted", {
  timeout: 900_000,
}, async ({ site, network, skip }) => {
  if (!kubeadm) skip(HOW_TO_GET_IT);
  if (!existsSync(kubeadm)) skip('there is no kubeadm beside kube-apiserver');
  const release = await etcdRelease('3.6');
  const nodes: KubeadmNode[] = [];
  for (const name of ['a', 'b', 'c']) {
    const node = await KubeadmNode.create(site, network, name, release.etcd);
    await node.init(nodes);
    // This is the usual edit after a restore. The container's path stays as it was.
    if (name === 'b')
      await node.machine.run(`sed -i 's|path: /var/lib/etcd$|path: ${RESTORED}|' ${MANIFEST}`);
    await nodes[0]?.etcdctl(`member add node-${name} --peer-urls=${node.peerUrl}`);
    await Promise.all([node.startKubelet(), node.startAgent()]);
    nodes.push(node);
  }
  const [a, b, c] = nodes;
  const onAll = <T>(work: (node: KubeadmNode) => T) => Promise.all(nodes.map(work));
  const manifests = () => onAll(({ machine }) => machine.run(`cat ${MANIFEST}; stat -c '%u %a' ${MANIFEST}`));
  const users = () => onAll(async (node) => (await node.etcds()).map(([user]) => user).join());
  const before = {
    manifests: await manifests(),
    etcds: await onAll((node) => node.etcds()),
    members: await a.etcdctl('member list'),
  };
  const api = await a.startApiserver();
  const load = await startLoad(api);
  site.onClose(load.stop);

  function launch(...args: string[]) {
    const quorate = site.launch([...args, '--timeout=5m']);
    site.services.set('quorate', quorate);
    return quorate;
  }
  const importing = (...flags: string[]) => launch('import', 'kube', '--hosts=a,b,c', ...flags);
  const caFlags = [
    `--ca-cert=${a.machine.path(`${PKI}/etcd/ca.crt`)}`,
    `--ca-key=${a.machine.path(`${PKI}/etcd/ca.key`)}`,
  ];
  const met = {};

  met['import --observe'] = await load.during(async () => {
    const observing = importing('--observe');
    await Promise.all([observing, ...(await runPrinted(observing, nodes))].map(outputOf));
    await outputOf(launch('wait', 'kube', '--for=healthy'));
    await site.quorate.snapshots.save('kube');
    expect((await launch('restart', 'kube').exited).stderr).toMatch(/error: .*observe/);
  });
  expect(await onAll((node) => node.etcds())).toEqual(before.etcds);
  expect(await manifests()).toEqual(before.manifests);

  met['import, cancelled'] = await load.during(async () => {
    // Root does not come to c, so the import cannot finish.
    const unfinished = importing('--yes', ...caFlags);
    const roots = await runPrinted(unfinished, [a, b]);
    const findTaken = async () =>
      (await site.events('kube')).find(({ type }) => type === 'import.member-taken');
    const { host } = await until('a member is taken', findTaken, 120_000, 250);
    expect(existsSync(nodes.find(({ name }) => name === host).machine.path(MANIFEST))).toBe(false);
    await outputOf(launch('cancel', 'kube'));
    for (const { exited } of [unfinished, ...roots]) expect((await exited).code).toBe(1);
  });
  expect(await manifests()).toEqual(before.manifests);
  expect(await users()).toEqual(['root', 'root', 'root']);
  expect(await c.etcds()).toEqual(before.etcds[2]);

  async function expectTakenOver() {
    await outputOf(launch('wait', 'kube', '--for=healthy'));
    expect(await users()).toEqual(nodes.map(() => `${AGENT}`));
    expect(await a.etcdctl('member list')).toBe(before.members);
    for (const node of nodes) {
      expect(existsSync(node.machine.path(MANIFEST))).toBe(false);
      expect(await node.fetchMetrics('/metrics')).toContain('etcd_server_has_leader 1');
      expect(await node.fetchMetrics('/readyz')).toMatch(/^ok/);
      await node.etcdctl('endpoint health');
    }
    expect(await b.machine.run(`stat -c %u ${RESTORED}/member/snap/db`, 'ls -A /var/lib/etcd')).toBe(
      `${AGENT}\n`,
    );
  }

  met.import = await load.during(async () => {
    const taking = importing('--yes', ...caFlags);
    const roots = await runPrinted(taking, nodes);
    await Promise.all([taking, ...roots].map(outputOf));
  });
  await expectTakenOver();
  met.restart = await load.during(() => outputOf(launch('restart', 'kube')));
  await expectTakenOver();

  await load.stop();
  const names = new Set(await api.names());
  expect(load.created.filter((name) => !names.has(name))).toEqual([]);
  expect(site.services.get('apiserver').running).toBe(true);
  console.log(`kube-apiserver ${await api.version()}, etcd ${release.version}`, JSON.stringify(met, null, 1));
});
