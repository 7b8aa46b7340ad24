import { useState } from 'preact/hooks';
import type { Failure } from '../live/api.ts';
import { hasSession, signIn, signOut } from '../live/api.ts';
import { capitalise } from '../model/text.ts';
import { Button } from '../parts/button.tsx';
import { Notice } from '../parts/verdict.tsx';

/** Matches text that an HTTP header can carry. */
const SENDABLE = /^[\x20-\x7e]+$/;

/** Exchanges the token for a session cookie. The page itself stores neither. */
export function Login({ demand, onDone }: { demand?: Failure; onDone: () => void }) {
  const [token, setToken] = useState('');
  const [refusal, setRefusal] = useState('');
  async function submit(event: Event) {
    event.preventDefault();
    const text = token.trim();
    if (!SENDABLE.test(text)) return setRefusal('Not signed in: that has characters that no token has.');
    const answer = await signIn(text);
    if (!answer.ok) return setRefusal(`Not signed in: ${answer.error.message}.`);
    const kept = await hasSession();
    if (kept.ok) onDone();
    else if (kept.status !== 401) setRefusal(`Not signed in: ${kept.error.message}.`);
    else
      setRefusal(
        'The token is right, but this browser did not keep the cookie. Allow cookies for this server.',
      );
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
      <p role="alert">{refusal}</p>
    </form>
  );
}

/** The page stays as it is unless the server confirms, since only the server can end the session. */
export function SignOut({ onDone }: { onDone: () => void }) {
  const [failure, setFailure] = useState('');
  async function press() {
    setFailure('');
    const answer = await signOut();
    if (answer.ok) onDone();
    else setFailure(`Not signed out: ${answer.error.message}.`);
  }
  return (
    <>
      <Button onPress={press}>Sign out</Button>
      {failure && <p role="alert">{failure}</p>}
    </>
  );
}
