import { randomBytes } from 'node:crypto';
import type { NatsConnection } from 'nats';
import type { Entry } from '../../shared/contracts/log.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import { MaintenanceScene } from './maintenance-scene.ts';

export type Unlogged = Omit<Entry, 'seq'>;

const HOSTS = ['a', 'b', 'c'];
/**
 * The number of different cluster histories, so that neighbouring entries are not at the same point of the same one.
 */
const VARIANTS = 10;
const BUSY_AT_ONCE = 20;
const BURST = 10;
const STARTS_AT_MS = Date.UTC(2025, 0, 1);
const PAUSE_MS = 10_007;
/** A server drops what it has no room to queue. */
const UNACKNOWLEDGED = 2000;

/** A scene whose ids can be found again in its log. */
class ClusterLogScene extends MaintenanceScene {
  #made = 0;
  readonly newId = () => `fade${(++this.#made).toString(16).padStart(12, '0')}`;

  /** Sends a command with an idempotency key, as the SDK does, and runs it to its end. */
  command(verb: string, body = {}) {
    const { error } = this.send(verb, { id: this.newId(), by: 'operator', ...body });
    if (error) throw new Error(`${verb}: ${error.message}`);
    this.run();
  }

  verdict(health: string, summary: string) {
    const events = [{ type: 'cluster.health-changed' as const, health, summary }];
    const decision = newDecision('prod', this.cluster, events, { by: 'quorate' }, this.context);
    this.append(subjects.decision('prod'), decision);
  }

  crash(host: string) {
    const { incarnation } = this.cluster.members.find((member) => member.host === host);
    const reason = { code: 'etcd-exited', message: 'etcd was ended by SIGKILL', hint: 'It is restarted.' };
    this.announce(host, incarnation, 'failed', { reason });
    this.verdict('degraded', 'It serves writes, but one of its three members is down.');
    this.announce(host, incarnation, 'started', { version: this.versionOf(incarnation) });
    this.announce(host, incarnation, 'voter');
    this.verdict('healthy', 'All three members are voters, and up.');
  }
}

const EPISODES: ((life: ClusterLogScene, host: string) => void)[] = [
  (life, host) => life.crash(host),
  (life) => life.command('snapshot-save'),
  (life) => life.command('restart'),
  (life, host) => life.crash(host),
  (life) => life.command('defrag'),
  (life) => life.command('snapshot-save'),
  (life, host) => {
    life.command('remove', { hosts: [host] });
    life.command('add', { hosts: [host] });
  },
];

/** Returns what the real `decide` and `plan` log for one cluster and its hosts. */
function generateClusterLog(variant: number, entries: number): Entry[] {
  const life = new ClusterLogScene('');
  for (const host of HOSTS) life.boot(host);
  life.command('form', { hosts: HOSTS });
  for (let turn = variant; life.log.length < entries; turn++)
    EPISODES[turn % EPISODES.length](life, HOSTS[turn % HOSTS.length]);
  return life.log;
}

/** Matches what differs from one cluster to the next: ids, names, addresses and times. */
const VARIABLE =
  /(fade[0-9a-f]{12}|agent-[abc]|\bprod\b|(?<="host":"|\.)[abc](?=["., ])|10\.0\.0\.|2030-01-01T00:00:00\.000Z)/;

/** Splits an entry into parts that alternate between fixed text and variables. */
const toTemplate = ({ subject, body }: Entry): string[] => `${subject} ${body}`.split(VARIABLE);

/** Returns a function that fills templates in for one cluster. */
function createFiller(index: number): (template: string[], atMs: number) => Unlogged {
  const salt = randomBytes(5).toString('hex');
  function fill(variable: string, atMs: number): string {
    if (variable.startsWith('fade')) return `${salt}${variable.slice(-6)}`;
    if (variable.startsWith('agent-')) return `${salt}fffff${variable.at(-1)}`;
    if (variable === 'prod') return `cluster-${index}`;
    if (variable === '10.0.0.') return `10.${index >> 8}.${index & 255}.`;
    return variable.length === 1 ? `host-${index}-${variable}` : new Date(atMs).toISOString();
  }
  return (template, atMs) => {
    const text = template.map((part, at) => (at % 2 ? fill(part, atMs) : part)).join('');
    const space = text.indexOf(' ');
    return { subject: text.slice(0, space), body: text.slice(space + 1) };
  };
}

/**
 * Generates the log of a fleet whose clusters are formed on three hosts each, and then crash, restart, defragment, take
 * snapshots and change members. A few are busy at a time, for about one operation, and their entries alternate.
 */
export function* longLog(clusters: number, entries: number): Generator<Unlogged> {
  const each = Math.ceil(entries / clusters / BURST) * BURST;
  const lives = Array.from({ length: Math.min(VARIANTS, clusters) }, (_, n) =>
    generateClusterLog(n, each).map(toTemplate),
  );
  const fillers = Array.from({ length: clusters }, (_, index) => createFiller(index));
  let made = 0;
  for (let begun = 0; ; begun += BURST)
    for (let first = 0; first < clusters; first += BUSY_AT_ONCE)
      for (let place = begun; place < begun + BURST; place++)
        for (let index = first; index < Math.min(clusters, first + BUSY_AT_ONCE); index++) {
          if (made === entries) return;
          yield fillers[index](lives[index % VARIANTS][place], STARTS_AT_MS + PAUSE_MS * made++);
        }
}

/** Appends the next `count` of `entries`. It awaits only an occasional acknowledgement, which is far faster. */
export async function appendMany(nats: NatsConnection, entries: Iterator<Unlogged>, count: number) {
  for (let left = count - 1; left >= 0; left--) {
    const { subject, body } = entries.next().value;
    if (left % UNACKNOWLEDGED > 0) nats.publish(subject, body);
    else await nats.jetstream({ timeout: 60_000 }).publish(subject, body);
  }
}
