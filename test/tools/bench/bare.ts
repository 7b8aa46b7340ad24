import { execFileSync, spawn } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { etcdArgs } from '../../../services/agent/etcd/args.ts';
import { CLEAN_ENV } from '../../../services/agent/etcd/process.ts';
import { TLS_FILES, tlsLinkPath } from '../../../services/agent/host/keyring.ts';
import { memberClientUrl, memberPeerUrl } from '../../../shared/contracts/address.ts';
import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { MEMBER_NAME, YEAR_MS } from '../../../shared/contracts/certificates.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { Issuer } from '../../../shared/pki/issuer.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { bareFolders } from '../../support/etcd-credentials.ts';
import { programs, type Site } from '../../support/site.ts';
import { etcdClient } from '../../support/writer.ts';

const LOOPBACK = '127.0.0.1';
/** Founders that start in the same instant can stall for seconds, which a careful script avoids. */
export const STAGGER_MS = 100;
const GIVE_UP_MS = 60_000;
let version: string;

async function makeTlsFiles(): Promise<Record<keyof typeof TLS_FILES, string>> {
  const issuer = await Issuer.derive(randomBytes(32), 'bare');
  const key = newKey();
  const subject = { publicKey: derivePublicKey(key), holder: 'bare', names: [MEMBER_NAME, LOOPBACK] };
  const leaf = await issuer.sign({ ...subject, uses: ['server', 'client'] }, new Date(), YEAR_MS);
  const ca = issuer.certificate;
  return { key, peer: leaf, server: leaf, admin: leaf, peerCa: ca, clientCa: ca };
}
/** The script's certificates are ready before any clock starts, whereas Quorate's are made within its time. */
const tlsFiles = await makeTlsFiles();

/** A place for an etcd that is run without Quorate. It can be used again once its etcd has been discarded. */
export function bareMember(site: Site, host: string) {
  version ??= /\d[\d.]+/.exec(execFileSync(programs.etcd, ['--version']).toString())[0];
  const clientPort = site.ports.take(2);
  const placement = { agent: host, address: LOOPBACK, clientPort, peerPort: clientPort + 1, tls: true };
  const folder = join(site.dir, `bare-${clientPort}`);
  mkdirSync(tlsLinkPath(folder), { recursive: true, mode: 0o700 });
  for (const [use, file] of Object.entries(TLS_FILES))
    writeFileSync(join(tlsLinkPath(folder), file), tlsFiles[use]);
  bareFolders.set(clientPort, tlsLinkPath(folder));
  return {
    host,
    placement,
    folder,
    clientUrl: memberClientUrl(placement),
    peerUrl: memberPeerUrl(placement),
  };
}
export type BareMember = ReturnType<typeof bareMember>;

/** Starts etcd as an agent would: the same flags, the same environment, a session of its own, and its log in a file. */
export function startBare(
  member: BareMember,
  cluster: BareMember[],
  { founder = true, token = 'bare' } = {},
) {
  const { host, placement, folder } = member;
  const identity = { founder, initialCluster: cluster };
  const assignment = { host, placement, identity, incarnation: token, spec: { settings: {} } };
  const args = etcdArgs(assignment as unknown as JoinedAssignment, folder, LOOPBACK, [LOOPBACK], version, {
    certificates: true,
    revocationList: false,
  });
  const log = `${folder}.log`;
  const output = openSync(log, 'w');
  const child = spawn(programs.etcd, args, {
    detached: true,
    env: CLEAN_ENV,
    stdio: ['ignore', output, output],
  });
  closeSync(output);
  const exited = once(child, 'exit');
  return {
    ...member,
    log,
    signal: (signal: NodeJS.Signals) => child.kill(signal),
    /** Kills it and deletes its data. */
    async discard() {
      child.kill('SIGKILL');
      await exited;
      await rm(join(folder, 'member'), { recursive: true, force: true });
    },
  };
}
export type BareEtcd = ReturnType<typeof startBare>;

/** Repeats `attempt` until it does not throw, as tightly as an agent probes its own etcd. */
export async function retry<T>(
  attempt: () => Promise<T>,
  pollMs: number = TIMING.pendingProbeMs,
): Promise<T> {
  const deadline = performance.now() + GIVE_UP_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await delay(pollMs);
    }
  }
}

/** Resolves when a linearizable read through this endpoint succeeds. */
export async function readThrough(clientUrl: string, pollMs?: number): Promise<void> {
  // A gRPC channel that was refused waits a second before it dials again, which would flatter Quorate.
  await retry(async () => {
    const socket = connect(Number(new URL(clientUrl).port), LOOPBACK);
    await once(socket, 'connect');
    socket.destroy();
  }, pollMs);
  // etcd holds the call until it has a quorum, so the answer comes with no polling delay.
  const client = etcdClient(clientUrl, GIVE_UP_MS);
  await retry(() => client.get('probe').string(), pollMs).finally(() => client.close());
}

/** Starts the members of a new cluster `apartMs` apart, and waits for a read through each. */
export function formBare(members: BareMember[], apartMs = STAGGER_MS, pollMs?: number): Promise<BareEtcd[]> {
  const token = randomUUID();
  return Promise.all(
    members.map(async (member, index) => {
      if (index * apartMs > 0) await delay(index * apartMs);
      const etcd = startBare(member, members, { token });
      await readThrough(member.clientUrl, pollMs);
      return etcd;
    }),
  );
}
