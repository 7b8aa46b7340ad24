import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';

export function useTitle(title: string): void {
  // An ordinary effect waits for a frame, and a tab in the background draws none.
  useLayoutEffect(() => {
    document.title = `${title} · Quorate`;
  }, [title]);
}

export const focusMain = (): void => document.querySelector('main')?.focus({ preventScroll: true });

/** On a move to another screen, starts at its top, as loading a page would. */
export function useArrival(screen: string): void {
  const previous = useRef(screen);
  useEffect(() => {
    if (previous.current === screen) return;
    previous.current = screen;
    window.scrollTo(0, 0);
    focusMain();
  }, [screen]);
}

/** Some browsers drop the focus from a row that an update moves. */
export function useKeptFocus(): void {
  const focused = document.activeElement;
  useLayoutEffect(() => {
    if (focused instanceof HTMLElement && focused.isConnected && document.activeElement === document.body) {
      focused.focus({ preventScroll: true });
    }
  });
}
