import type { Reason, Refusal } from '../../../../../shared/contracts/errors.ts';
import { parseInert } from '../model/text.ts';

/** A past view replays the log, which may be long. */
const TIMEOUT_MS = 30_000;

export type Answer<T> = { ok: true; value: T } | (Refusal & { status: number });

const unanswered = (message: string): Reason => ({
  code: '',
  message,
  hint: 'Check that quorate server runs, and the network between here and there.',
});

/** Paths are relative, so that the page works under a proxy's prefix. Status 0 means that nothing answered. */
export async function get<T>(path: string, headers?: HeadersInit): Promise<Answer<T>> {
  try {
    const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const { ok, status } = response;
    const text = await response.text();
    if (ok) return { ok, value: parseInert<T>(text || 'null') };
    const isJson = response.headers.get('content-type')?.includes('json');
    const error = isJson ? parseInert<Partial<Refusal>>(text).error : undefined;
    return {
      ok,
      status,
      error: error?.message ? error : unanswered(`the server, or a proxy, answers with status ${status}`),
    };
  } catch {
    return { ok: false, status: 0, error: unanswered('the server does not answer') };
  }
}

/** A failure that the same request may not meet again. */
export const isPassing = (answer: Answer<unknown>): boolean =>
  !answer.ok && (answer.status === 0 || answer.status === 429 || answer.status >= 500);

export const clusterPath = (name: string): string => `v1/clusters/${encodeURIComponent(name)}`;
