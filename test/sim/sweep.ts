// Random faults may miss a moment, so the sweep kills each service at each of its side effects in each maintenance
// operation, and in an import.

import { NEW, OLD, REJECTED_FLAG } from './fakes/programs.ts';
import { IMPORT_PARTS } from './import-sweep.ts';
import { interrupt, type Order, type SweepPart, serviceVictim } from './interrupt.ts';
import { importSnapshot } from './maintenance.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

const HOSTS = ['a', 'b', 'c'];

/** Each function prepares the cluster, and returns the command's verb, its body and how it must end. */
const OPERATIONS: Record<string, (context: ScenarioContext, confirm: string) => Promise<Order>> = {
  snapshot: async () => ['snapshot-save', {}],
  restart: async () => ['restart', {}],
  'bad setting': async () => ['restart', { set: { [REJECTED_FLAG]: 1 } }, 'rollout-failed'],
  upgrade: async () => ['upgrade', { to: NEW }],
  async downgrade({ complete }) {
    await complete('upgrade', { to: NEW });
    return ['downgrade', { to: OLD }];
  },
  async defrag({ world }) {
    for (const { data } of world.network.groups.values()) data.fill();
    await world.run(2000);
    return ['defrag', {}];
  },
  async revoke({ world, operator }) {
    await world.time.drive(operator.renew('x'));
    return ['cert-revoke', { name: 'app' }];
  },
  'rotate-ca': async () => ['cert-rotate-ca', {}],
  names: async () => ['restart', { san: ['etcd.example'] }],
  'tls on': async () => ['restart', { tls: 'on' }],
  restore: async ({ world }, confirm) => ['restore', { confirm, snapshot: importSnapshot(world, 'x') }],
  async recover({ world }, confirm) {
    for (const host of ['b', 'c']) world.powerOff(host);
    await world.run(8000);
    return ['recover', { confirm }];
  },
  release: async ({ world }) => ['release', { exportSeq: world.broker.entries.length }],
};

const MAINTENANCE_PARTS = Object.entries(OPERATIONS).map(
  ([name, prepare]): SweepPart => ({
    name,
    victims: ['controller-1', ...HOSTS].map(serviceVictim),
    run: (interrupt) =>
      defineScenario(HOSTS, async (context) => {
        const { world, operator, complete } = context;
        for (const { programs } of world.hosts.values()) programs.installed.push(NEW);
        await world.run(1000);
        await complete('form', { hosts: HOSTS, etcdVersion: OLD, tls: name === 'tls on' ? 'off' : 'on' });
        const { incarnation } = await world.time.drive(operator.view('x'));
        await interrupt(context, await prepare(context, incarnation));
      })(),
  }),
);

/**
 * Tries every `stride`th boundary, and stops at the first crash after which a rule is broken. Returns true if none was.
 */
export async function sweep(stride: number, print: (line: string) => void, onlyImport = false) {
  for (const part of [...(onlyImport ? [] : MAINTENANCE_PARTS), ...IMPORT_PARTS]) {
    let crashes = 0;
    for (const victim of part.victims) {
      for (let boundary = 1; ; boundary += stride, crashes++) {
        const { violations, transcript, sprung } = await interrupt(part, victim, boundary);
        if (violations.length > 0) {
          print(
            [...transcript, '', `${part.name}, with ${victim.name} killed at boundary ${boundary}`].join(
              '\n',
            ),
          );
          return false;
        }
        if (!sprung) break;
        // Yielding to the event loop lets Ctrl-C through.
        await new Promise(setImmediate);
      }
    }
    print(`${part.name}: ended as it should after each of ${crashes} crashes`);
  }
  return true;
}
