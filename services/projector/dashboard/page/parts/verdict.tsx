import type { ComponentChildren } from 'preact';
import { Mark, useTone } from './mark.tsx';

interface Props {
  /** The state that gives the mark. */
  word?: string;
  title: ComponentChildren;
  children?: ComponentChildren;
}

/** The answer to "is it fine", at the top of each screen. Screen readers hear it when it changes. */
export function Verdict({ word, title, children }: Props) {
  const tone = useTone(word);
  return (
    <div class={`verdict ${tone}`} role="status">
      <h1>
        {word && <Mark tone={tone} />}
        <span>{title}</span>
      </h1>
      {children}
    </div>
  );
}
