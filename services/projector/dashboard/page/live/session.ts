import { type Answer, send } from './api.ts';

const PATH = 'v1/session';
/** Asking for the session costs the server almost nothing, so a timeout shows that the server is not answering. */
const TIMEOUT_MS = 10_000;

/** Only the page knows for certain whether a proxy has added TLS, and so whether the cookie can be `Secure`. */
const scheme = () => ({ 'quorate-scheme': location.protocol.slice(0, -1) });

const nothing = () => undefined;

/** Asks whether this browser is signed in. Where it needs no token, the answer is false and not a refusal. */
export const hasSession = (): Promise<Answer<boolean>> =>
  send(PATH, { signal: AbortSignal.timeout(TIMEOUT_MS) }, ({ headers }) => headers.has('quorate-session'));

export const signIn = (token: string): Promise<Answer<undefined>> =>
  send(PATH, { headers: { ...scheme(), authorization: `Bearer ${token}` } }, nothing);

export const signOut = (): Promise<Answer<undefined>> =>
  send(PATH, { method: 'DELETE', headers: scheme() }, nothing);
