import type { Reason, Refusal } from '../../../../../shared/contracts/errors.ts';
import { parseEscaped } from '../model/text.ts';

/** The timeout is long, because a past view replays the log. */
const TIMEOUT_MS = 30_000;

/** Why a request failed. The code is empty if Quorate's server did not give the reason. */
export type Failure = Omit<Reason, 'code'> & { code: Reason['code'] | '' };

export type Answer<T> = { ok: true; value: T } | { ok: false; status: number; error: Failure };

const unanswered = (message: string): Failure => ({
  code: '',
  message,
  hint: 'Check that quorate server runs, and the network between here and there.',
});

const NO_ANSWER: Answer<never> = { ok: false, status: 0, error: unanswered('the server does not answer') };

const onUnauthorized = new Set<() => void>();

/** Calls back whenever a read is refused for lack of a session, until the returned function is called. */
export function whenUnauthorized(listener: () => void): () => void {
  onUnauthorized.add(listener);
  return () => void onUnauthorized.delete(listener);
}

async function readRefusal(response: Response): Promise<Answer<never>> {
  const { status, headers } = response;
  const isJson = headers.get('content-type')?.includes('json');
  const error = isJson ? parseEscaped<Partial<Refusal>>(await response.text()).error : undefined;
  return {
    ok: false,
    status,
    error: error?.message ? error : unanswered(`the server, or a proxy, answers with status ${status}`),
  };
}

/** Sends a request. Paths are relative, so that the page works under a proxy's prefix. Status 0 means no answer. */
export async function send<T>(
  path: string,
  init: RequestInit,
  read: (response: Response) => T | Promise<T>,
): Promise<Answer<T>> {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS), ...init });
    return response.ok ? { ok: true, value: await read(response) } : await readRefusal(response);
  } catch {
    return NO_ANSWER;
  }
}

export async function get<T>(path: string): Promise<Answer<T>> {
  const answer = await send(path, {}, async (response) => parseEscaped<T>(await response.text()));
  if (!answer.ok && answer.status === 401) for (const listener of onUnauthorized) listener();
  return answer;
}

/** Whether the request failed in a way that a retry may fix. */
export const isTransient = (answer: Answer<unknown>): boolean =>
  !answer.ok && (answer.status === 0 || answer.status === 429 || answer.status >= 500);

export const clusterPath = (name: string): string => `v1/clusters/${encodeURIComponent(name)}`;

const SESSION = 'v1/session';

/** Asking for the session costs the server almost nothing, so a timeout shows that the server is not answering. */
const SESSION_TIMEOUT_MS = 10_000;

/** Only the page knows for certain whether a proxy has added TLS, and so whether the cookie can be `Secure`. */
const scheme = () => ({ 'quorate-scheme': location.protocol.slice(0, -1) });

const nothing = () => undefined;

export interface BrowserSession {
  /** Null if the browser signed in with the token. */
  person: string | null;
}

/** Asks for this browser's session. Where it needs no token, the answer is undefined and not a refusal. */
export const hasSession = (): Promise<Answer<BrowserSession | undefined>> =>
  send(SESSION, { signal: AbortSignal.timeout(SESSION_TIMEOUT_MS) }, ({ headers }) =>
    headers.has('quorate-session') ? { person: headers.get('quorate-person') } : undefined,
  );

/** Whether a password would be safe on its whole way: from the browser to any proxy, and from there to the server. */
export async function acceptsCredentials(): Promise<boolean> {
  if (!window.isSecureContext) return false;
  const init = { headers: scheme(), signal: AbortSignal.timeout(SESSION_TIMEOUT_MS) };
  return fetch(SESSION, init).then(
    ({ headers }) => headers.has('quorate-credentials'),
    () => false,
  );
}

/** `authorization` is the header's value, with the token or with a person's credentials. */
export const signIn = (authorization: string): Promise<Answer<undefined>> =>
  send(SESSION, { headers: { ...scheme(), authorization } }, nothing);

export const signOut = (): Promise<Answer<undefined>> =>
  send(SESSION, { method: 'DELETE', headers: scheme() }, nothing);
