import type { Stage } from '../../../../../shared/contracts/events.ts';
import type { LoggedEvent } from '../../../../../shared/contracts/log.ts';
import type { MemberView } from '../../../../../shared/contracts/views.ts';

export type LaneStage = MemberView['stage'];

export const STAGES: LaneStage[] = [
  'pending',
  'accepted',
  'blocked',
  'started',
  'learner',
  'voter',
  'failed',
  'stopped',
  'removed',
  'released',
];

/** A member's arrival at a stage. */
export interface StageChange {
  member: string;
  host: string;
  stage: LaneStage;
  seq: number;
  at: number;
  /** Whether `at` is on the host's clock, and not the controller's. */
  byHost: boolean;
  why?: string;
}

export interface Cause {
  id: string;
  kind: string;
  by: string;
  seq: number;
  at: number;
}

/**
 * A part of the log in which members changed stage, for an operation or by themselves, as after a crash. Each episode
 * is drawn to its own scale, because a formation of two seconds would vanish beside a restart a week later.
 */
export interface Episode {
  /** The sequence at which the episode begins. */
  seq: number;
  causes: Cause[];
  /** Each member's last stage change before the episode began. */
  before: StageChange[];
  changes: StageChange[];
  /** Whether its operation is still open, or a member has yet to reach a stage in which it stays. */
  open: boolean;
}

type MemberRef = Pick<StageChange, 'member' | 'host'>;

export const isFinal = (stage: LaneStage): boolean => stage === 'removed' || stage === 'released';

/** Returns the stage changes that an event stands for. `successors` are the founders of the latest restore. */
function toStageChanges(event: LoggedEvent, members: MemberRef[], successors: MemberRef[]): StageChange[] {
  const when = { seq: event.seq, at: Date.parse(event.at) };
  const decided = (stage: LaneStage, refs: MemberRef[]) =>
    refs.map(({ member, host }) => ({ member, host, stage, ...when, byHost: false }));
  switch (event.type) {
    case 'membership.wanted':
      return decided('pending', [event]);
    case 'import.surveyed':
      return decided(
        'pending',
        event.members.filter(({ member }) => !members.some((it) => it.member === member)),
      );
    case 'membership.departed':
    case 'member.removed':
      return decided('removed', [event]);
    case 'restore.requested':
      return decided('pending', event.founders);
    case 'restore.called-off':
      return decided('removed', successors);
    case 'cluster.restored':
      return decided(
        'removed',
        members.filter(({ member }) => !successors.some((it) => it.member === member)),
      );
  }
  if ('decision' in event || 'name' in event || !('member' in event)) return [];
  const reached = event.type.slice('member.'.length) as Stage;
  // An event from a later version may not be a stage. Taken for one, it would keep its episode open for ever.
  if (!STAGES.includes(reached)) return [];
  const stage = reached === 'stopped' && event.retired ? 'removed' : reached;
  return [
    { member: event.member, host: event.host, stage, ...when, byHost: true, why: event.reason?.message },
  ];
}

/** Orders a decision's events so that its stage changes fall within the operation that it opens or ends. */
const orderInDecision = ({ type }: LoggedEvent): number =>
  type === 'operation.opened' ? -1 : Number(type.startsWith('operation.'));

const lastChanges = (changes: StageChange[]): StageChange[] => [
  ...new Map(changes.map((change) => [change.member, change])).values(),
];

/** Splits a cluster's events into episodes by their order in the log. Their times play no part. */
export function splitEpisodes(events: LoggedEvent[]): Episode[] {
  const episodes: Episode[] = [];
  const running = new Map<string, Cause>();
  const latest = new Map<string, StageChange>();
  const seen = new Set<string>();
  let successors: MemberRef[] = [];

  const isOpen = ({ causes, changes }: Episode) => {
    // A member that an operation stopped is meant to stay stopped.
    const resting = ['voter', 'removed', 'released', ...(causes.length > 0 ? ['stopped'] : [])];
    return (
      causes.some(({ id }) => running.has(id)) ||
      lastChanges(changes).some(({ stage }) => !resting.includes(stage))
    );
  };

  function findOrStartEpisode(change: StageChange): Episode {
    const current = episodes.at(-1);
    const causes = [...running.values()];
    const isNew = ({ id }: Cause) => !current?.causes.some((cause) => cause.id === id);
    if (current && isOpen(current) && !(causes.length > 0 && causes.every(isNew))) {
      current.causes.push(...causes.filter(isNew));
      return current;
    }
    const before = [...latest.values()].filter(({ stage }) => !isFinal(stage));
    const next: Episode = { seq: causes[0]?.seq ?? change.seq, causes, before, changes: [], open: false };
    episodes.push(next);
    return next;
  }

  // Events before this one belong to an earlier cluster of the same name.
  const creation = events.findLast(({ type }) => type === 'cluster.requested' || type === 'cluster.adopted');
  const own = events.filter(({ seq }) => seq >= (creation?.seq ?? 0));
  for (const event of own.sort((a, b) => a.seq - b.seq || orderInDecision(a) - orderInDecision(b))) {
    if (seen.has(event.id)) continue;
    seen.add(event.id);
    if (event.type === 'operation.opened') {
      const { operation: id, kind, by, seq } = event;
      running.set(id, { id, kind, by, seq, at: Date.parse(event.at) });
    } else if (event.type.startsWith('operation.') && 'operation' in event) {
      running.delete(event.operation ?? '');
    } else if (event.type === 'restore.requested') {
      successors = event.founders;
    }
    for (const change of toStageChanges(event, [...latest.values()], successors)) {
      const previous = latest.get(change.member);
      if (previous && isFinal(previous.stage)) continue;
      findOrStartEpisode(change).changes.push(change);
      latest.set(change.member, change);
    }
  }
  const last = episodes.at(-1);
  if (last) last.open = isOpen(last);
  return episodes;
}
