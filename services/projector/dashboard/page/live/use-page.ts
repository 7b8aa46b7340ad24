import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Route } from '../model/route.ts';
import { parseRoute } from '../model/route.ts';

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

/** Returns the route, and a function that changes it without adding to the browser's history. */
export function useRoute(): [Route, (link: string) => void] {
  const [fragment, setFragment] = useState(location.hash);
  useEffect(() => {
    const follow = () => setFragment(location.hash);
    follow();
    window.addEventListener('hashchange', follow);
    return () => window.removeEventListener('hashchange', follow);
  }, []);
  const replace = (link: string) => {
    history.replaceState(null, '', link);
    setFragment(link);
  };
  return [parseRoute(fragment), replace];
}
