import type { ComponentChildren } from 'preact';

/** Without `onPress` the button does nothing, but it keeps the focus, which a disabled button would lose. */
export const Button = ({ onPress, children }: { onPress?: () => void; children: ComponentChildren }) => (
  <button type="button" aria-disabled={!onPress} onClick={onPress}>
    {children}
  </button>
);
