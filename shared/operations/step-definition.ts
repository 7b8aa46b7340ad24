import type { Capability } from '../contracts/capabilities.ts';
import type { Action } from '../contracts/steps.ts';

/** The member of `Action` that has this kind. */
export type ActionOf<Kind extends Action['kind']> = Extract<Action, { kind: Kind }>;

/**
 * What a step does to the member that it names. The guard, the dry run and `evolve` read this, and know no kind of
 * step. `gerund` and `participle` are the step's verb as messages need it, such as "restarting" and "restarted".
 */
export type Effect =
  | { effect: 'none' | 'adds-learner' }
  | { effect: 'adds-voter' | 'removes'; gerund: string }
  /** The member stays stopped until a later command starts it. */
  | { effect: 'stops'; gerund: string }
  /** The member serves no client for a while. A restart ends its process, and a pause does not. */
  | { effect: 'restarts' | 'pauses'; gerund: string; participle: string };

/** The states of an etcd cluster that a step may end, apart from its member list. */
export interface EtcdConditions {
  /** etcd has raised a NOSPACE alarm. */
  full: boolean;
  /** etcd has raised a CORRUPT alarm, and the voters have since been seen to agree. */
  canClearCorruptAlarm: boolean;
  /** The incarnation of a voter that reports that a downgrade is enabled. */
  downgradeSeenBy: string | undefined;
}

export type StepDefinition<A extends Action = Action> = Effect & {
  /** Whose agent makes the calls: the agent of the member that the step names, or that of a serving voter. */
  executor: 'own-agent' | 'any-voter' | 'another-voter';
  /** Completes "the agent is to …". Two steps on one member with the same description count as the same step. */
  describe(action: A): string;
  /** Returns the text for a dry run, if that says more than `describe`. */
  describeInFull?(action: A): string;
  /** Whether the step belongs to the open rollout, although it interrupts no member. */
  endsRollout?(action: A): boolean;
  /** Returns the capability that the executing agent needs, beyond those of the first release. */
  needs?(action: A): Capability | undefined;
  /** Returns what a dry run assumes to have changed after the step, apart from its effect. */
  preview?(action: A): Partial<EtcdConditions>;
};
