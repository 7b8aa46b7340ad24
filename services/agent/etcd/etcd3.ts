// This file adapts the etcd3 library to the agent, which must send each call at most once and to one chosen member.

import type { CallProperties, Channel, CallOptions as GrpcCallOptions, StatusObject } from '@grpc/grpc-js';
import { noop } from 'cockatiel';
import { Etcd3, type IHashKVRequest, type IHashKVResponse, type IStatusResponse, WatchClient } from 'etcd3';
import protobuf from 'protobufjs';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import { onAbort } from '../../../shared/runtime/abort.ts';

export interface CallOptions extends GrpcCallOptions {
  /** The token of a login to etcd's own auth. */
  token?: string | undefined;
  /** Cancels the call. etcd may still finish work that it has begun. */
  signal?: AbortSignal | undefined;
}

export interface StatusResponse extends IStatusResponse {
  downgradeInfo?: { enabled?: boolean };
}

/** The fields that etcd has added to its status since etcd3 was last released. */
const NewerStatusFields = protobuf
  .parse(`
    syntax = "proto3";
    message Status { DowngradeInfo downgradeInfo = 13; }
    message DowngradeInfo { bool enabled = 1; }`)
  .root.lookupType('Status');

/** gRPC's own texts hold timings and internals, so the same failure would never be reported in the same words twice. */
const FAILURES: [pattern: RegExp, text: string][] = [
  [/^Deadline exceeded.*/s, 'no answer in time'],
  [/^No connection established\. Last error: (?:Error: )?(.*?)(?: \(\d{4}-.*\))?\. Resolution note.*/s, '$1'],
  [/^(Connection dropped|Call cancelled|Channel closed|Received RST_STREAM).*/s, 'the connection was lost'],
  [/^Received (message larger than max|HTTP status).*/s, 'what answers is no etcd'],
  [/^Response message parsing error.*/s, 'its answer cannot be read'],
  [/^No message received.*/s, 'the answer is empty'],
];

/** Says why a call failed. A refusal by etcd keeps etcd's own words. */
export function describeFailure({ code, details }: StatusObject): string {
  const known = FAILURES.find(([pattern]) => pattern.test(details));
  return known ? details.replace(...known) : details || `gRPC status ${code}`;
}

/**
 * etcd3 passes on an error of a class that it does not know. It would react to gRPC's own errors: after an outage it
 * closes the channel that other calls are using, and after an invalid token it sends the call again without end.
 */
class CallError extends Error {}

type Call = CallProperties<unknown, object> & { callOptions: CallOptions };

/** gRPC runs this just before it sends a call. It is the only place where etcd3 lets a caller see the whole call. */
function prepareCall(call: Call): Call {
  const { callOptions, callback, methodDefinition: method } = call;
  const { token, signal } = callOptions;
  signal?.throwIfAborted();
  if (token !== undefined) call.metadata.set('token', token);
  // A stream has no callback.
  if (!callback) return call;

  const decodeStatus = (bytes: Buffer) => ({
    ...method.responseDeserialize(bytes),
    ...NewerStatusFields.decode(bytes).toJSON(),
  });
  const stopListening = onAbort(signal, () => call.call.cancel());
  return {
    ...call,
    methodDefinition: method.path.endsWith('/Status')
      ? { ...method, responseDeserialize: decodeStatus }
      : method,
    callback(error, response) {
      stopListening();
      if (!error) return callback(null, response);
      const { code, details, metadata } = error;
      const message = signal?.aborted ? errorMessage(signal.reason) : describeFailure(error);
      callback(Object.assign(new CallError(message), { code, details, metadata }));
    },
  };
}

/** An etcd3 client that makes all its calls on one given channel, with no retries and no circuit breaker. */
export class Etcd3Client extends Etcd3 {
  constructor(channel: Channel) {
    super({
      // etcd3 wants a host, but dials none, since it is given the channel.
      hosts: channel.getTarget(),
      grpcOptions: { channelOverride: channel, callInvocationTransformer: prepareCall },
      faultHandling: { global: noop, host: () => noop },
    });
  }

  status(options: CallOptions): Promise<StatusResponse> {
    return this.maintenance.status(options);
  }

  /** etcd3's own watches open their stream again whenever it ends. */
  openWatchStream(): ReturnType<WatchClient['watch']> {
    return new WatchClient(this.pool).watch({});
  }

  /** etcd3's own `hashKV` misspells the name of the method, and always throws. */
  hashKV(request: IHashKVRequest, options: CallOptions): Promise<IHashKVResponse> {
    return this.pool.exec('Maintenance', 'HashKV', request, options);
  }
}
