import type { ComponentChildren } from 'preact';

/** With no `onPress` it does nothing, but keeps the focus, which a disabled button would drop. */
export const Button = ({ onPress, children }: { onPress?: () => void; children: ComponentChildren }) => (
  <button type="button" aria-disabled={!onPress} onClick={onPress}>
    {children}
  </button>
);
