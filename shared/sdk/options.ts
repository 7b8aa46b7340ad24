import type { z } from 'zod';
import type { Accepted } from '../contracts/commands.ts';
import type { Reason } from '../contracts/errors.ts';
import type { OperationView } from '../contracts/views.ts';
import type { CLUSTER_COMMANDS, ClusterVerb, HOST_COMMANDS, HostVerb } from '../operations/index.ts';

export interface CallOptions {
  /** Ends the call with the signal's reason. It never calls off a command that was sent. */
  signal?: AbortSignal | undefined;
}

export interface FollowOptions extends CallOptions {
  /** Told, repeatedly, while the control plane does not answer. The call goes on. */
  onOutage?: ((reason: Reason) => void) | undefined;
}

export interface WaitOptions extends FollowOptions {
  /** The default is to wait for as long as it takes. */
  timeoutMs?: number | undefined;
}

export interface ProgressOptions extends FollowOptions {
  onProgress?: ((operation: OperationView) => void) | undefined;
}

/** The body of a command on a cluster. */
export type CommandBody<V extends ClusterVerb> = z.input<(typeof CLUSTER_COMMANDS)[V]['body']>;

/** The body of a command on a host. */
export type HostCommandBody<V extends HostVerb> = z.input<(typeof HOST_COMMANDS)[V]['body']>;

/** A command that is in the log. */
export interface Receipt extends Accepted {
  /** As {@link Quorate.follow}. A command that opened no operation, such as a dry run, resolves to undefined. */
  wait(options?: ProgressOptions): Promise<OperationView | undefined>;
}

/** Sends a command to a cluster, as `Quorate.send` does. */
export type Send = <V extends ClusterVerb>(
  cluster: string,
  verb: V,
  body: CommandBody<V>,
  options?: CallOptions,
) => Promise<Receipt>;
