import type { ComponentChildren } from 'preact';
import { useTitle } from '../live/use-page.ts';
import { Verdict } from '../parts/verdict.tsx';

/** Stands where a view would, when there is none to show. */
export function Notice({ title, children }: { title: string; children?: ComponentChildren }) {
  useTitle(title);
  return <Verdict title={title}>{children}</Verdict>;
}
