import type { z } from 'zod';
import type { Accepted } from '../contracts/commands.ts';
import type { Reason } from '../contracts/errors.ts';
import type { OperationView } from '../contracts/views.ts';
import type { CLUSTER_COMMANDS, ClusterVerb, HOST_COMMANDS, HostVerb } from '../operations/index.ts';

export interface CallOptions {
  /** Aborts the call with the signal's reason. A command that was already sent is not cancelled. */
  signal?: AbortSignal | undefined;
}

export interface WorkOptions extends CallOptions {
  /** Called about once a second while the server works on a long request, such as a snapshot of a point in time. */
  onWork?: ((progress: Reason) => void) | undefined;
  onWarning?: ((warning: Reason) => void) | undefined;
}

export interface FollowOptions extends CallOptions {
  /** Called repeatedly while the control plane does not answer. The call keeps trying. */
  onOutage?: ((reason: Reason) => void) | undefined;
}

export interface WaitOptions extends FollowOptions {
  /** How long to wait. By default there is no limit. */
  timeoutMs?: number | undefined;
}

export interface ProgressOptions extends FollowOptions {
  onProgress?: ((operation: OperationView) => void) | undefined;
}

/** The body of a command on a cluster. */
export type CommandBody<V extends ClusterVerb> = z.input<(typeof CLUSTER_COMMANDS)[V]['body']>;

/** The body of a command on a host. */
export type HostCommandBody<V extends HostVerb> = z.input<(typeof HOST_COMMANDS)[V]['body']>;

/** The receipt for a command that is in the log. */
export interface Receipt extends Accepted {
  /** Works like {@link Quorate.follow}. Resolves to undefined if no operation was opened, as in a dry run. */
  wait(options?: ProgressOptions): Promise<OperationView | undefined>;
}

/** Sends a command to a cluster, as `Quorate.send` does. */
export type Send = <V extends ClusterVerb>(
  cluster: string,
  verb: V,
  body: CommandBody<V>,
  options?: CallOptions,
) => Promise<Receipt>;
