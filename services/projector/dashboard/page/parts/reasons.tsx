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

/** Lists reasons, causes first. Consecutive reasons with the same hint show it once. */
export const Reasons = ({ reasons }: { reasons: Reason[] }) => (
  <ul class="reasons">
    {causesFirst(reasons).map(({ code, message, hint }, index, all) => (
      <li key={message}>
        <p class="message">{message}</p>
        <span class="code">{code}</span>
        {hint && hint !== all[index + 1]?.hint && <Hint hint={hint} />}
      </li>
    ))}
  </ul>
);
