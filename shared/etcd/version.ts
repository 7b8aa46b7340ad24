// These functions read version numbers. This file imports nothing, so that the contracts may import it.

/** Finds the first version such as `3.5.16` in a text, for example a program's output, that follows `label`. */
export const findVersion = (text: string, label = ''): string | undefined =>
  new RegExp(`${label}(\\d+\\.\\d+\\.\\d+)`).exec(text)?.[1];

export const minorVersion = (version: string): number => Number(version.split('.')[1]);

/** Reads the minor number from a version that etcd reports or stores, which can also be a word such as `not_decided`. */
export const parseMinor = (text: string | undefined): number | undefined =>
  text !== undefined && /^3\.\d+/.test(text) ? minorVersion(text) : undefined;

/** Says whether `version` is the wanted one, which may leave out the patch number. */
export const isVersion = (version: string, wanted: string): boolean =>
  version === wanted || version.startsWith(`${wanted}.`);

/** Says whether this etcd lets open calls end when it is told to stop. An older one drops them, and exits at once. */
export const stopsGracefully = (version: string): boolean =>
  version.localeCompare('3.5.18', 'en', { numeric: true }) >= 0;
