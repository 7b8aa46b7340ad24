import type { ComponentChildren } from 'preact';
import { useTitle } from '../live/use-page.ts';
import { Mark, useTone } from './mark.tsx';

interface Props {
  /** The state that selects the icon. */
  word?: string;
  title: ComponentChildren;
  children?: ComponentChildren;
}

/** The heading of each screen, which says whether all is well. Screen readers announce it when it changes. */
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

/** Is shown in place of a view when there is none. */
export function Notice({ title, children }: { title: string; children?: ComponentChildren }) {
  useTitle(title);
  return <Verdict title={title}>{children}</Verdict>;
}
