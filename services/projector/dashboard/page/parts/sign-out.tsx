import { useState } from 'preact/hooks';
import { signOut } from '../live/session.ts';
import { Button } from './button.tsx';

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
