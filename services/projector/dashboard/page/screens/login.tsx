import { useState } from 'preact/hooks';
import { get } from '../live/api.ts';
import { Notice } from './notice.tsx';

/** What an HTTP header can carry. */
const SENDABLE = /^[\x20-\x7e]+$/;

/** Trades the token for a cookie. The page keeps neither. */
export function Login({ onDone }: { onDone: () => void }) {
  const [token, setToken] = useState('');
  const [refusal, setRefusal] = useState('');
  async function submit(event: Event) {
    event.preventDefault();
    const text = token.trim();
    if (!SENDABLE.test(text)) return setRefusal('Not signed in: that has characters that no token has.');
    const answer = await get('v1/session', { authorization: `Bearer ${text}` });
    if (!answer.ok) return setRefusal(`Not signed in: ${answer.error.message}.`);
    if ((await get('v1/session')).ok) onDone();
    else
      setRefusal(
        'The token is right, but this browser did not keep the cookie. Allow cookies for this server.',
      );
  }
  return (
    <form class="login" onSubmit={submit}>
      <Notice title="Sign in">
        <p class="summary">
          This server asks for the token in its <code>--http-token-file</code> or{' '}
          <code>QUORATE_HTTP_TOKEN</code>.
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
