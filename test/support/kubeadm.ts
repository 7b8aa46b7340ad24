// Control plane nodes whose etcd the real kubeadm has set up. Each has an unprivileged agent, and no etcd on its PATH.
import { cp, readFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { outputOf } from './docs.ts';
import { apiserverOn, kubeApiserver } from './kubernetes.ts';
import { DEPOT, Machine } from './machine.ts';
import type { Network } from './network.ts';
import { AGENT, asUser } from './old-host.ts';
import { CLI, type Site } from './site.ts';
import { until } from './until.ts';

export const kubeadm = kubeApiserver && join(dirname(kubeApiserver), 'kubeadm');

export const MANIFEST = '/etc/kubernetes/manifests/etcd.yaml';
export const PKI = '/etc/kubernetes/pki';
const ETCDCTL = `etcdctl --endpoints=https://127.0.0.1:2379 --cacert=${PKI}/etcd/ca.crt --cert=${PKI}/etcd/healthcheck-client.crt --key=${PKI}/etcd/healthcheck-client.key`;

export class KubeadmNode {
  readonly name: string;
  readonly machine: Machine;
  readonly #site: Site;
  readonly #network: Network;

  private constructor(site: Site, network: Network, name: string, machine: Machine) {
    this.#site = site;
    this.#network = network;
    this.name = name;
    this.machine = machine;
  }

  static async create(site: Site, network: Network, name: string, etcd: string) {
    const machine = await Machine.create(site, network, name, {
      [`${DEPOT}/etcd:ro`]: etcd,
      [`${DEPOT}/quorate.cjs:ro`]: CLI,
      [`${DEPOT}/kubelet.mjs:ro`]: resolve('test/support/kubelet.mjs'),
      '/usr/local/bin/kubeadm:ro': kubeadm,
      '/usr/local/bin/kube-apiserver:ro': kubeApiserver,
    });
    await machine.addProgram('quorate', `exec node ${DEPOT}/quorate.cjs "$@"`);
    return new KubeadmNode(site, network, name, machine);
  }

  get address() {
    return this.#network.host(this.name).address;
  }

  get peerUrl() {
    return `https://${this.address}:2380`;
  }

  /** Runs etcdctl with kubeadm's certificate for health checks, until it succeeds. */
  etcdctl(args: string) {
    return until(`etcdctl ${args} succeeds`, () => this.machine.run(`${ETCDCTL} ${args} 2>&1`), 90_000, 250);
  }

  /** Has kubeadm write the certificates and the manifest. As in `kubeadm join`, it lists only the nodes so far. */
  async init(earlier: KubeadmNode[]) {
    const { machine } = this;
    for (const file of earlier[0] ? ['ca.crt', 'ca.key'].map((it) => `${PKI}/etcd/${it}`) : [])
      await cp(earlier[0].machine.path(file), machine.path(file));
    const members = [...earlier, this].map(({ name, peerUrl }) => `node-${name}=${peerUrl}`);
    const joining = [
      { name: 'initial-cluster', value: members.join() },
      { name: 'initial-cluster-state', value: 'existing' },
    ];
    const apiVersion = 'kubeadm.k8s.io/v1beta4';
    const documents = [
      {
        ...{ apiVersion, kind: 'InitConfiguration' },
        nodeRegistration: { name: `node-${this.name}`, criSocket: 'unix:///run/none.sock' },
        localAPIEndpoint: { advertiseAddress: this.address },
      },
      {
        ...{ apiVersion, kind: 'ClusterConfiguration' },
        // Without a version, kubeadm would ask the internet for the newest.
        kubernetesVersion: (await machine.run('kubeadm version -o short')).trim(),
        etcd: { local: { extraArgs: earlier[0] ? joining : [] } },
      },
    ];
    await machine.write('/etc/kubeadm.yaml', documents.map((it) => stringify(it)).join('---\n'));
    const certificates = [
      'etcd-ca',
      'etcd-server',
      'etcd-peer',
      'etcd-healthcheck-client',
      'apiserver-etcd-client',
    ];
    const phases = [...certificates.map((it) => `certs ${it}`), 'etcd local'];
    await machine.run(...phases.map((phase) => `kubeadm init phase ${phase} --config /etc/kubeadm.yaml`));
  }

  async startKubelet() {
    const kubelet = this.machine.launch(['bash', '-c', `exec -a kubelet node ${DEPOT}/kubelet.mjs`]);
    this.#site.services.set(`kubelet of ${this.name}`, kubelet);
    await this.etcdctl('endpoint health');
  }

  async startAgent() {
    const { machine, name } = this;
    await machine.write('/etc/quorate.json', await readFile(await this.#site.grant(name, 'host')), 0o600);
    await machine.run(
      `chown ${AGENT} /etc/quorate.json`,
      `install -d -m 700 -o ${AGENT} -g ${AGENT} /var/lib/quorate`,
    );
    const agent = machine.launch(
      `env -C / ${asUser(AGENT)} quorate agent --host ${name} --dir /var/lib/quorate --address ${this.address}`.split(
        ' ',
      ),
      {
        ...this.#network.setup(name).env,
        QUORATE_CREDENTIALS: '/etc/quorate.json',
        HOME: '/var/lib/quorate',
      },
    );
    this.#site.services.set(name, agent);
    await until(`${name} is online`, async () =>
      (await this.#site.quorate.hosts()).some((it) => it.name === name && it.online),
    );
  }

  /** Starts kube-apiserver with kubeadm's flags for etcd. The test reaches it through a socket in the file system. */
  async startApiserver() {
    const { machine } = this;
    const socket = machine.path('/root/api.sock');
    const api = await apiserverOn(this.#site, machine.path('/root'), socket);
    const relay = `const net = require('net');
      net.createServer((from) => require('stream').pipeline(from, net.connect(${api.port}, '127.0.0.1').setNoDelay(), from, Boolean)).listen('${socket}')`;
    machine.launch(['node', '-e', relay]);
    const process = machine.launch([
      'kube-apiserver',
      ...api.flags,
      '--etcd-servers=https://127.0.0.1:2379',
      `--etcd-cafile=${PKI}/etcd/ca.crt`,
      `--etcd-certfile=${PKI}/apiserver-etcd-client.crt`,
      `--etcd-keyfile=${PKI}/apiserver-etcd-client.key`,
    ]);
    this.#site.services.set('apiserver', process);
    await until('the apiserver takes objects', () => api.create(crypto.randomUUID()), 180_000, 250);
    return api;
  }

  /** Returns the body of a page on the port that kubeadm gives etcd for metrics and probes. */
  fetchMetrics(path: string) {
    const script = `fetch('http://127.0.0.1:2381${path}').then((it) => it.text()).then(console.log)`;
    return outputOf(this.machine.launch(['node', '-e', script]));
  }

  /** Returns the user and the process id of each etcd that runs. */
  async etcds() {
    return (await this.machine.processes(/^\S+ \d+ \S*etcd\S* .*--data-dir=/)).map((line) =>
      line.split(' ', 2),
    );
  }
}
