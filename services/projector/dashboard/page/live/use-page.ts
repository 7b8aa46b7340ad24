import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';

export function useTitle(title: string): void {
  // An ordinary effect waits for a frame, and a tab in the background draws none.
  useLayoutEffect(() => {
    document.title = `${title} · Quorate`;
  }, [title]);
}

export const focusMain = (): void => document.querySelector('main')?.focus({ preventScroll: true });

/** Scrolls to the top and moves the focus when the screen changes, as loading a page would. */
export function useScreenChange(screen: string): void {
  const previous = useRef(screen);
  useEffect(() => {
    if (previous.current === screen) return;
    previous.current = screen;
    window.scrollTo(0, 0);
    focusMain();
  }, [screen]);
}

/** Restores the focus after a render, because some browsers drop it from a row that an update moves. */
export function useKeptFocus(): void {
  const focused = document.activeElement;
  useLayoutEffect(() => {
    if (focused instanceof HTMLElement && focused.isConnected && document.activeElement === document.body) {
      focused.focus({ preventScroll: true });
    }
  });
}
