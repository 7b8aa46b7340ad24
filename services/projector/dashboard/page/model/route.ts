import { inert } from './text.ts';

/** All of it is in the fragment, so a link works under any proxy's prefix. */
export type Route =
  | { screen: 'fleet'; find: string }
  | { screen: 'cluster'; name: string /** A sequence of the log, or a time. */; at?: string };

export function routeOf(fragment: string): Route {
  const [, path = '', query] = /^#?([^?]*)\??(.*)$/s.exec(fragment) ?? [];
  const params = new URLSearchParams(query);
  const name = /^\/clusters\/([^/]+)\/?$/.exec(path)?.[1];
  if (name === undefined) return { screen: 'fleet', find: params.get('find') ?? '' };
  // People paste times as they are, and a query reads the plus of a zone as a space.
  const at = params.get('at')?.replace(/ (?=\d\d:\d\d$)/, '+');
  return { screen: 'cluster', name: inert(name.toLowerCase()), at: at ? inert(at) : undefined };
}

export const fleetLink = (find = ''): string => (find ? `#/?${new URLSearchParams({ find })}` : '#/');

/** That host and its clusters, and no other whose name begins the same. */
export const hostLink = (host: string): string => fleetLink(`host:${host}`);

export const clusterLink = (name: string, at?: number): string =>
  `#/clusters/${name}${at === undefined ? '' : `?at=${at}`}`;
