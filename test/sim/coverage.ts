import { onLog } from './judges/truth.ts';
import type { Operator } from './operator.ts';
import type { World } from './world.ts';

/** What one run did with a verb. `struck`: an operation was done although a fault began while it was open. */
const FEATS = ['sent', 'accepted', 'done', 'struck'] as const;

/** Notes how far each verb gets in a run, as `VERB FEAT`. Seeds that pass say little about a verb that they refuse. */
export function watchCoverage(operator: Operator, strikes: () => number) {
  const feats = new Set<string>();
  const strikesBefore = new Map<object, number>();
  operator.watchers.push({
    sending(command) {
      feats.add(`${command.verb} sent`);
      strikesBefore.set(command, strikes());
    },
    accepted({ verb }, { changed, done }) {
      if (changed) feats.add(`${verb} accepted`);
      if (changed && done) feats.add(`${verb} done`);
    },
    done(command) {
      feats.add(`${command.verb} done`);
      if (strikes() > strikesBefore.get(command)) feats.add(`${command.verb} struck`);
    },
  });
  return feats;
}

/** Notes the same of the autopilot's acts, each of which counts as sent and accepted. */
export function watchActs(world: World, feats: Set<string>, strikes: () => number) {
  const begun = new Map<string, { verb: string; strikesBefore: number }>();
  onLog(world, ({ events = [] }) => {
    for (const { type, act, operation } of events) {
      if (type === 'autopilot.acted') {
        begun.set(operation, { verb: `auto-${act}`, strikesBefore: strikes() });
        feats.add(`auto-${act} sent`).add(`auto-${act} accepted`);
      }
      if (type !== 'operation.done' || !begun.has(operation)) continue;
      const { verb, strikesBefore } = begun.get(operation);
      feats.add(`${verb} done`);
      if (strikes() > strikesBefore) feats.add(`${verb} struck`);
    }
  });
}

/** In how many runs each verb got how far. */
export class Coverage {
  readonly #runs = new Map<string, number>();

  add(feats: Iterable<string>) {
    for (const feat of feats) this.#runs.set(feat, (this.#runs.get(feat) ?? 0) + 1);
  }

  table() {
    const verbs = new Set([...this.#runs.keys()].map((feat) => feat.split(' ')[0]));
    const row = (name: string, cells: readonly unknown[]) =>
      name.padEnd(20) + cells.map((cell) => `${cell}`.padStart(10)).join('');
    const runsOf = (verb: string) => FEATS.map((feat) => this.#runs.get(`${verb} ${feat}`) ?? 0);
    return [row('Runs in which', FEATS), ...[...verbs].sort().map((verb) => row(verb, runsOf(verb)))].join(
      '\n',
    );
  }
}
