// Random faults may miss a moment, so the sweep kills each service at each of its side effects in each maintenance
// operation.

import { TIMING } from '../../shared/contracts/timing.ts';
import { NEW, OLD, REJECTED_FLAG } from './fakes/programs.ts';
import { importSnapshot } from './maintenance.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

const HOSTS = ['a', 'b', 'c'];
const DEAD_MS = 300;

/** Each function prepares the cluster, and returns the command's verb, its body and how it must end. */
const OPERATIONS: Record<
  string,
  (context: ScenarioContext, confirm: string) => Promise<[string, object, string?]>
> = {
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

/**
 * Runs one operation, and kills `victim` at one boundary between its side effects. `sprung` is false if it had fewer.
 */
async function interrupt(operation: string, victim: string, boundary: number) {
  let sprung = false;
  const run = await defineScenario(HOSTS, async (context) => {
    const { world, operator, complete } = context;
    for (const { programs } of world.hosts.values()) programs.installed.push(NEW);
    await world.run(1000);
    await complete('form', { hosts: HOSTS, etcdVersion: OLD, tls: operation === 'tls on' ? 'off' : 'on' });
    const { incarnation } = await world.time.drive(operator.view('x'));
    const [verb, body, due = 'done'] = await OPERATIONS[operation](context, incarnation);

    let ending = 'refused';
    const end = (how: string) => {
      ending = how;
    };
    operator.watchers.push({
      accepted: (_, { done }) => end(done ? 'done' : 'open'),
      done: () => end('done'),
      failed: (_, { code }) => end(code),
    });
    const process = world.processes.get(victim);
    process.trap(boundary, () => {
      sprung = true;
      world.note('fault', `${victim} crashes`);
      process.kill();
      world.time.after(DEAD_MS, () => world.start(victim));
    });
    await complete(verb, body);
    // A command is refused if the one host that it needs dies before it is recorded.
    if (sprung && ending === 'refused') await world.run(TIMING.silenceMs).then(() => complete(verb, body));
    process.disarm();
    if (ending !== due) world.violate('an operation outlives a crash', `${verb} is ${ending}, not ${due}`);
    for (const host of world.hosts.values()) if (!host.on) world.boot(host.name);
  })();
  return { ...run, sprung };
}

/**
 * Tries every `stride`th boundary, and stops at the first crash after which a rule is broken. Returns true if none was.
 */
export async function sweep(stride: number, print: (line: string) => void) {
  for (const operation of Object.keys(OPERATIONS)) {
    let crashes = 0;
    for (const victim of ['controller-1', ...HOSTS]) {
      for (let boundary = 1; ; boundary += stride, crashes++) {
        const { violations, transcript, sprung } = await interrupt(operation, victim, boundary);
        if (violations.length > 0) {
          print(
            [...transcript, '', `${operation}, with ${victim} killed at boundary ${boundary}`].join('\n'),
          );
          return false;
        }
        if (!sprung) break;
        // Yielding to the event loop lets Ctrl-C through.
        await new Promise(setImmediate);
      }
    }
    print(`${operation}: ended as it should after each of ${crashes} crashes`);
  }
  return true;
}
