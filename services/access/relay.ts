import { type Message, stopAll } from '../../shared/bus/bus.ts';
import type { NatsBus } from '../../shared/bus/nats/bus.ts';
import type { Caller } from '../../shared/contracts/access.ts';
import { hasExpired } from '../../shared/contracts/grant-limits.ts';
import { parseJson } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { authorize } from '../../shared/domain/access/authorize.ts';
import { toCaller } from '../../shared/domain/access/callers.ts';
import { redact } from '../../shared/domain/access/redact.ts';
import { isConfined } from '../../shared/domain/access/scope.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { GrantStore } from './grant-store.ts';

const QUEUE = 'relays';

/**
 * Copies live events and refusals to each confined caller that may read them, until the signal aborts. The bus cannot do
 * that by itself, because a pattern such as `team-a-*` is no NATS wildcard, and a reason may name another cluster.
 */
export async function runRelay(bus: NatsBus, store: GrantStore, { clock, signal }: Runtime): Promise<void> {
  let readers: Caller[] = [];

  function relay({ subject, body }: Message): void {
    const nowMs = clock.wall().getTime();
    const entitled = readers.filter(
      (it) => !hasExpired(it, nowMs) && !authorize(it, { kind: 'event', subject }),
    );
    if (entitled.length === 0) return;
    const json = parseJson(body, Infinity);
    if (!json.ok) return;
    for (const reader of entitled) bus.publish(subjects.to(reader.name, subject), redact(reader, json.value));
  }

  const patterns = [subjects.decision('*'), subjects.memberEvents('>'), subjects.refused('*')];
  let unsubscribe: (() => void) | undefined;
  while (!signal.aborted) {
    const { revision } = store;
    readers = [...store.grants.values()]
      .filter((grant) => !grant.revoked && grant.role !== 'app' && isConfined(grant))
      .map(toCaller);
    // A subscriber makes an append to a missing log time out instead of failing at once, so the relay subscribes
    // only while it has readers.
    if (readers.length > 0)
      unsubscribe ??= stopAll(...patterns.map((it) => bus.subscribeInternal(it, relay, QUEUE)));
    else {
      unsubscribe?.();
      unsubscribe = undefined;
    }
    await store.changed.until(() => store.revision !== revision, Infinity, signal);
  }
  unsubscribe?.();
}
