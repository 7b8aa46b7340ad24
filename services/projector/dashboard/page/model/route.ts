import { escapeInvisible } from './text.ts';

/** The whole route is in the URL's fragment, so that a link works under any proxy's prefix. */
export type Route =
  | { screen: 'fleet'; find: string }
  | { screen: 'cluster'; name: string /** A sequence of the log, or a time. */; at?: string };

export function parseRoute(fragment: string): Route {
  const [, path = '', query] = /^#?([^?]*)\??(.*)$/s.exec(fragment) ?? [];
  const params = new URLSearchParams(query);
  const name = /^\/clusters\/([^/]+)\/?$/.exec(path)?.[1];
  if (name === undefined) return { screen: 'fleet', find: params.get('find') ?? '' };
  // People paste times unescaped, and a query string reads the plus sign of a time zone as a space.
  const at = params.get('at')?.replace(/ (?=\d\d:\d\d$)/, '+');
  return {
    screen: 'cluster',
    name: escapeInvisible(name.toLowerCase()),
    at: at ? escapeInvisible(at) : undefined,
  };
}

export const fleetLink = (find = ''): string => (find ? `#/?${new URLSearchParams({ find })}` : '#/');

/** Links to a host and its clusters, without matching other hosts whose names contain its name. */
export const hostLink = (host: string): string => fleetLink(`host:${host}`);

export const zoneLink = (zone: string): string => fleetLink(`zone:${zone}`);

export const clusterLink = (name: string, at?: number): string =>
  `#/clusters/${name}${at === undefined ? '' : `?at=${at}`}`;
