import type { Reason } from '../../../../../shared/contracts/errors.ts';
import { causesFirst } from '../model/cluster.ts';
import { splitHint } from '../model/text.ts';

export function Hint({ hint }: { hint: string }) {
  const { words, command } = splitHint(hint);
  return (
    <p class="hint">
      {words}
      {command && <code>{command}</code>}
    </p>
  );
}

export const Reasons = ({ reasons }: { reasons: Reason[] }) => (
  <ul class="reasons">
    {causesFirst(reasons).map(({ code, message, hint }) => (
      <li key={message}>
        <p class="message">{message}</p>
        <span class="code">{code}</span>
        {hint && <Hint hint={hint} />}
      </li>
    ))}
  </ul>
);
