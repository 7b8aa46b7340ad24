import type { ComponentChildren } from 'preact';
import { useTitle } from '../live/use-page.ts';
import { Verdict } from '../parts/verdict.tsx';

/** Is shown in place of a view when there is none. */
export function Notice({ title, children }: { title: string; children?: ComponentChildren }) {
  useTitle(title);
  return <Verdict title={title}>{children}</Verdict>;
}
