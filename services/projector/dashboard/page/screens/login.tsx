import { useEffect, useState } from 'preact/hooks';
import type { Failure } from '../live/api.ts';
import { acceptsCredentials, hasSession, signIn, signOut } from '../live/api.ts';
import { capitalise } from '../model/text.ts';
import { Button } from '../parts/button.tsx';
import { Notice } from '../parts/verdict.tsx';

/** Matches text that an HTTP header can carry. */
const SENDABLE = /^[\x20-\x7e]+$/;

/** Returns the `Authorization` header for the text of a credentials file, or undefined if it is none. */
function toBasicLogin(text: string): string | undefined {
  try {
    const { user, password } = JSON.parse(text);
    return typeof user === 'string' && typeof password === 'string'
      ? `Basic ${btoa(`${user}:${password}`)}`
      : undefined;
  } catch {
    return undefined;
  }
}

/** Exchanges the token, or a person's credentials, for a session cookie. The page itself stores none of them. */
export function Login({ demand, onDone }: { demand?: Failure; onDone: () => void }) {
  const [token, setToken] = useState('');
  const [refusal, setRefusal] = useState('');
  const [takesFile, setTakesFile] = useState(false);
  useEffect(() => void acceptsCredentials().then(setTakesFile), []);

  async function begin(authorization: string, what: string) {
    const answer = await signIn(authorization);
    if (!answer.ok) return setRefusal(`Not signed in: ${answer.error.message}.`);
    const kept = await hasSession();
    if (kept.ok) onDone();
    else if (kept.status !== 401) setRefusal(`Not signed in: ${kept.error.message}.`);
    else
      setRefusal(
        `The ${what} is right, but this browser did not keep the cookie. Allow cookies for this server.`,
      );
  }

  async function submit(event: Event) {
    event.preventDefault();
    const text = token.trim();
    if (!SENDABLE.test(text)) return setRefusal('Not signed in: that has characters that no token has.');
    await begin(`Bearer ${text}`, 'token');
  }

  async function choose(input: HTMLInputElement) {
    const file = input.files?.[0];
    if (!file) return;
    const login = await file.text().then(toBasicLogin, () => undefined);
    // Without this, choosing the same file again would raise no event.
    input.value = '';
    if (login) await begin(login, 'file');
    else setRefusal('Not signed in: that is not a file from "quorate access grant".');
  }

  return (
    <form class="login" onSubmit={submit}>
      <Notice title="Sign in">
        <p class="summary">
          {capitalise(demand?.code === 'token-required' ? demand.message : 'this server asks for its token')}.
          A sign-in lasts 12 hours.
        </p>
      </Notice>
      <label>
        Token
        <input
          type="password"
          autocomplete="current-password"
          required
          value={token}
          onInput={({ currentTarget }) => setToken(currentTarget.value)}
        />
      </label>
      <button type="submit">Sign in</button>
      {takesFile && (
        <label>
          Or choose your credentials file
          <input type="file" onChange={({ currentTarget }) => choose(currentTarget)} />
        </label>
      )}
      <p role="alert">{refusal}</p>
    </form>
  );
}

/** The page stays as it is unless the server confirms, since only the server can end the session. */
export function SignOut({ person, onDone }: { person: string | null; onDone: () => void }) {
  const [failure, setFailure] = useState('');
  async function press() {
    setFailure('');
    const answer = await signOut();
    if (answer.ok) onDone();
    else setFailure(`Not signed out: ${answer.error.message}.`);
  }
  return (
    <>
      <Button onPress={press}>{person ? `Sign out ${person}` : 'Sign out'}</Button>
      {failure && <p role="alert">{failure}</p>}
    </>
  );
}
