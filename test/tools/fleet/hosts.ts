import { X509Certificate } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { Agent } from '../../../services/agent/agent.ts';
import type { Keyring } from '../../../services/agent/ports.ts';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { VALID_FROM } from '../../../shared/contracts/certificates.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { deriveKeyId, derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { newAbortController } from '../../../shared/runtime/abort.ts';
import { type Clock, systemClock } from '../../../shared/runtime/clock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { Dice } from '../../sim/fakes/dice.ts';
import { SimHost } from '../../sim/fakes/host.ts';
import { createMachine } from '../../sim/fakes/machine.ts';
import { Network } from '../../sim/fakes/network.ts';
import { createNotices } from '../../sim/fakes/notices.ts';
import { Process } from '../../sim/fakes/process.ts';
import type { Time } from '../../sim/fakes/time.ts';
import { withRealSnapshots } from './etcd.ts';
import { hostCredentials, hostName, shareTlsContext } from './logins.ts';

/**
 * Makes every modelled delay as short as possible, so that runs are comparable and mostly measure the control plane.
 */
class NoDelayDice extends Dice {
  override between = (least: number) => least;
  override chance = () => false;
}

const realTime = {
  get now() {
    return performance.now();
  },
  // A timer for each call to the model would cost more than the agents do.
  after(ms, fire) {
    if (ms > 1) return systemClock.after(ms, fire);
    let cancelled = false;
    queueMicrotask(() => cancelled || fire());
    return () => {
      cancelled = true;
    };
  },
} as Time;

/** Thousands of agents share this machine, so each probes its etcd and its peers half as often. What it sends is the same. */
const slowProbeClock: Clock = {
  ...systemClock,
  after: (ms, fire) => systemClock.after(ms === TIMING.probeIntervalMs ? 2 * ms : ms, fire),
};

/** Returns a keyring for the real certificates that the controller signs, all for one key. */
function createKeyring({ certificates }: SimHost, publicKey: string): Keyring {
  const keyId = deriveKeyId(publicKey);
  return {
    load: async ({ member }) => certificates.get(member),
    publicKey: async () => publicKey,
    loadInherited: async () => undefined,
    forgetNewKey: () => undefined,
    async install({ member }, _, { peer, revision }) {
      const expiresAt = new Date(new X509Certificate(peer.certificate).validTo).toISOString();
      certificates.set(member, {
        validFrom: VALID_FROM,
        issuedAt: new Date().toISOString(),
        expiresAt,
        covers: () => true,
        names: [],
        revisions: { installed: revision, key: certificates.get(member)?.revisions.key ?? revision, keyId },
      });
    },
    discard: async ({ member }) => void certificates.delete(member),
  };
}

/**
 * Runs real agents over the simulator's etcd and disks, in real time, each with its own connection and account on a
 * real bus. Each group of three hosts can reach each other's etcd.
 */
export async function runHosts(dir: string, first: number, count: number) {
  const credentialsOf = await hostCredentials(dir);
  shareTlsContext(credentialsOf(hostName(first)));
  const publicKey = derivePublicKey(newKey());
  const ignore = () => undefined;
  const log = { debug: ignore, info: ignore, warn: ignore, error: console.error };
  const Etcd = await withRealSnapshots(`${dir}empty-${first}.db`);
  const startedAt = performance.now();
  let network: Network;
  for (let index = first; index < first + count; index++) {
    if (index % 3 === 0) network = new Network(realTime, new NoDelayDice(index));
    const name = hostName(index);
    const host = new SimHost(name, `10.1.${index >> 8}.${index & 255}`, network);
    host.powerOn();
    const process = new Process(name, realTime);
    const credentials = credentialsOf(name);
    const bus = NatsBus.open({ name, locate: async () => ({ url: credentials.urls[0], credentials }) });
    void new Agent({
      clock: slowProbeClock,
      random: systemRandom,
      log,
      signal: newAbortController().signal,
      bus,
      etcd: new Etcd(network, process, name),
      machine: {
        ...createMachine(host, process),
        ...createNotices(host, process),
        keyring: createKeyring(host, publicKey),
      },
    }).run();
    // Real hosts do not boot in the same instant, so their heartbeats do not fall together.
    const dueAt = startedAt + ((index - first) * TIMING.heartbeatMs) / count;
    await delay(Math.max(0, dueAt - performance.now()));
  }
  console.log('ready');
}
