// The import's part of the sweep. It also kills the command that root runs, and cuts the power of each host.

import { CA_FIELDS } from './existing.ts';
import { type ImportContext, scenarioOnExisting, THREE, takeSome } from './import-scenarios.ts';
import { DEAD_MS, type Order, type SweepPart, serviceVictim, type Victim } from './interrupt.ts';

const ROOT_EVERY_MS = 1000;

const rootVictim = (host: string): Victim => ({
  name: `root on ${host}`,
  find: (world) => world.hosts.get(host).old.root,
  strike: (world) => world.hosts.get(host).old.root.kill(),
});

const powerVictim = (host: string): Victim => ({
  name: `the power of ${host}`,
  find: (world) => world.processes.get(host),
  strike(world) {
    world.powerOff(host);
    world.time.after(DEAD_MS, () => world.boot(host));
  },
});

/** Only the agents on a and b need root, so that both ways to stop an old etcd are swept. */
const NEED_ROOT = ['a', 'b'];
const VICTIMS = [
  ...['controller-1', ...THREE].map(serviceVictim),
  ...NEED_ROOT.map(rootVictim),
  ...THREE.map(powerVictim),
];

/** A person runs root's command again whenever it has ended. */
function keepRootRunning(context: ImportContext) {
  for (const old of context.supervisors) old.runRoot();
  context.world.time.after(ROOT_EVERY_MS, () => keepRootRunning(context));
}

const part = (name: string, prepare: (context: ImportContext) => Promise<Order>, tls = false): SweepPart => ({
  name,
  victims: VICTIMS,
  run: (interrupt) =>
    scenarioOnExisting({ voters: THREE, tls }, async (context) => {
      for (const old of context.supervisors) old.needsRoot = NEED_ROOT.includes(old.host.name);
      keepRootRunning(context);
      await interrupt(context, await prepare(context));
    })(),
});

export const IMPORT_PARTS = [
  part('observe', async ({ hosts }) => ['import', { hosts, observe: true }]),
  part('take over', async ({ hosts }) => ['import', { hosts, ...CA_FIELDS }], true),
  part('a member that goes back', async ({ hosts, supervisors }) => {
    for (const old of supervisors) old.failsUnderAgentMs = 300;
    return ['import', { hosts }, 'takeover-failed'];
  }),
  part('cancel a takeover', async (context) => {
    await takeSome(context, 2);
    return ['cancel', {}];
  }),
];
