import { useEffect, useState } from 'preact/hooks';
import { parseRoute, type Route } from '../model/route.ts';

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
