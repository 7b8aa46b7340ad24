import { rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { etcdArgs } from '../../services/agent/etcd/args.ts';
import { EtcdClient } from '../../services/agent/etcd/client.ts';
import { diagnose } from '../../services/agent/etcd/diagnosis.ts';
import { chooseTool, RestoreTools } from '../../services/agent/etcd/restore/tools.ts';
import { memberPeerUrl, type Placement } from '../../shared/contracts/address.ts';
import type { JoinedAssignment } from '../../shared/contracts/assignment.ts';
import type { Login } from '../../shared/contracts/login.ts';
import type { Endpoint, Etcd } from '../../shared/etcd/client.ts';
import { parseSnapshot } from '../sim/fakes/data.ts';
import { ModelEtcd } from '../sim/fakes/etcd.ts';
import { SimHost } from '../sim/fakes/host.ts';
import { createMachine } from '../sim/fakes/machine.ts';
import { Network } from '../sim/fakes/network.ts';
import { programs, type Site } from '../support/site.ts';
import { versionOf } from '../tools/matrix/programs.ts';
import { type Poller, realPoller, type Simulation } from './sides.ts';

export interface Running {
  /** Returns the code of the agent's diagnosis, or undefined while etcd still runs. */
  lastWords(): Promise<string | undefined>;
  kill(): Promise<unknown>;
  freeze(): void;
}

/** Lets a test control etcd, real or modelled. */
export interface EtcdLab extends Poller {
  etcd: Etcd;
  /** Returns a new pair of ports on a host. */
  place(host: string): Placement;
  start(assignment: JoinedAssignment): Running;
  wipe(assignment: JoinedAssignment): Promise<unknown>;
  /** Overwrites one key with a large value. Returns false if there is no space for it. */
  write(through: Endpoint): Promise<boolean>;
  /** Fills the quota with history that a compaction can drop. */
  fill(through: Endpoint): Promise<unknown>;
  /** Adds a user to etcd's own auth, or changes its password. */
  setUser(through: Endpoint, login: Login, role?: 'root'): Promise<unknown>;
  turnAuth(through: Endpoint, state: 'on' | 'off'): Promise<unknown>;
  /** Creates a founder's data folder from a snapshot, without raising the revision. */
  restore(assignment: JoinedAssignment, snapshot: Buffer): Promise<unknown>;
}

export function modelEtcd({ time, dice, process, pace }: Simulation): EtcdLab {
  const network = new Network(time, dice);
  const hosts = new Map<string, SimHost>();
  let port = 2377;
  return {
    ...pace,
    etcd: new ModelEtcd(network, process, 'caller'),
    place(name) {
      if (!hosts.has(name)) hosts.set(name, new SimHost(name, `10.0.0.${hosts.size + 1}`, network));
      hosts.get(name).powerOn();
      port += 2;
      return { agent: name, address: hosts.get(name).address, clientPort: port, peerPort: port + 1 };
    },
    start(assignment) {
      const host = hosts.get(assignment.host);
      const etcd = host.launch(assignment);
      return {
        lastWords: async () =>
          host.running.has(assignment.member)
            ? undefined
            : (await createMachine(host, process).diagnose(assignment, {})).code,
        kill: async () => host.exit(etcd, { signal: 'SIGKILL' }),
        freeze() {
          etcd.node.frozen = true;
          etcd.node.group.settle();
        },
      };
    },
    wipe: async ({ host, member }) => hosts.get(host).volume.delete(member),
    write: async ({ clusterId }) => network.groups.get(clusterId).write(),
    async fill({ clusterId }) {
      const group = network.groups.get(clusterId);
      group.data.fill();
      while (group.write());
    },
    setUser: async ({ clusterId }, { user, password }, role) =>
      network.groups.get(clusterId).auth.users.set(user, { password, isRoot: role === 'root' }),
    async turnAuth({ clusterId }, state) {
      network.groups.get(clusterId).auth.enabled = state === 'on';
    },
    restore: async (assignment, snapshot) =>
      hosts.get(assignment.host).restore(assignment, parseSnapshot(snapshot), 0),
  };
}

const PUT = JSON.stringify({ key: 'aw==', value: Buffer.alloc(16 * 1024).toString('base64') });

async function write({ clientUrl }: Endpoint) {
  const response = await fetch(`${clientUrl}/v3/kv/put`, { method: 'POST', body: PUT });
  const answer = await response.text();
  if (!response.ok && !answer.includes('database space exceeded')) throw new Error(answer);
  return response.ok;
}

/** Administers auth through the JSON gateway, and logs in as root once root has a password. */
function authAdmin(): Pick<EtcdLab, 'setUser' | 'turnAuth'> {
  const passwords = new Map<string, string>();
  async function post({ clientUrl }: Endpoint, path: string, body: object, headers = {}) {
    const response = await fetch(`${clientUrl}/v3/auth/${path}`, {
      method: 'POST',
      body: JSON.stringify(body),
      headers,
    });
    return { ok: response.ok, ...(await response.json()) };
  }
  const asRoot = (through: Endpoint, path: string, body = {}) =>
    realPoller.until(`etcd takes ${path}`, async () => {
      const { token } = await post(through, 'authenticate', {
        name: 'root',
        password: passwords.get('root'),
      });
      const answer = await post(through, path, body, token && { authorization: token });
      if (!answer.ok && !/already exists/.test(answer.message)) throw new Error(answer.message);
      return true;
    });
  return {
    async setUser(through, { user: name, password }, role) {
      const isNew = !passwords.has(name);
      await asRoot(through, isNew ? 'user/add' : 'user/changepw', { name, password });
      passwords.set(name, password);
      if (isNew && role) await asRoot(through, 'user/grant', { user: name, role });
    },
    turnAuth: (through, state) => asRoot(through, state === 'on' ? 'enable' : 'disable'),
  };
}

export async function realEtcd(site: Site): Promise<EtcdLab> {
  const version = await versionOf(programs.etcd);
  const etcd = new EtcdClient(() => undefined);
  site.onClose(() => etcd.close());
  const folderOf = ({ member }: JoinedAssignment) => join(site.dir, member);
  return {
    ...realPoller,
    ...authAdmin(),
    etcd,
    place(host) {
      const clientPort = site.ports.take(2);
      return { agent: host, address: '127.0.0.1', clientPort, peerPort: clientPort + 1 };
    },
    start(assignment) {
      const { address } = assignment.placement;
      const child = site.spawn([
        programs.etcd,
        ...etcdArgs(assignment, folderOf(assignment), address, [address], version, {
          certificates: true,
          revocationList: false,
        }),
      ]);
      site.services.set(assignment.host, child);
      return {
        async lastWords() {
          if (child.running) return undefined;
          const { code, signal, stderr } = await child.exited;
          return diagnose(assignment.host, stderr.trim().split('\n'), { code, signal }, 'stderr').code;
        },
        kill: () => child.stop(),
        freeze: () => child.signal('SIGSTOP'),
      };
    },
    wipe: (assignment) => rm(folderOf(assignment), { recursive: true }),
    write,
    fill: (through) => realPoller.until('the quota is used up', async () => !(await write(through))),
    async restore(assignment, snapshot) {
      const file = `${folderOf(assignment)}.db`;
      await writeFile(file, snapshot);
      const tools = await new RestoreTools({ etcdBins: [], toolDirs: [dirname(programs.etcdctl)] }).list();
      const { host, incarnation, identity, placement } = assignment;
      const { code, stderr } = await site.spawn([
        chooseTool(tools, false, version).path,
        ...['snapshot', 'restore', file, `--data-dir=${folderOf(assignment)}`, `--name=${host}`],
        `--initial-advertise-peer-urls=${memberPeerUrl(placement)}`,
        `--initial-cluster=${identity.initialCluster.map((it) => `${it.host}=${it.peerUrl}`)}`,
        `--initial-cluster-token=${incarnation}`,
      ]).exited;
      if (code !== 0) throw new Error(stderr);
    },
  };
}
