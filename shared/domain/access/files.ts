import type { FileId, Grant } from '../../contracts/access.ts';

// A name's credentials files are numbered within a series, which has a random id. Each loss of the server's history
// begins a new series, so that no later grant issues a file that the lost history may have revoked.

/** The series of a grant that was recorded without one. */
export const FIRST_SERIES = 'v1';

export const grantSeries = ({ series }: Pick<Grant, 'series'>): string[] => series ?? [FIRST_SERIES];

/** The file that works under a grant. For a revoked or held grant, it is the newest file that may exist. */
export const grantFile = (grant: Pick<Grant, 'file' | 'series' | 'number'>): FileId =>
  grant.file ?? { series: grantSeries(grant).at(-1) ?? FIRST_SERIES, number: grant.number };

/** Compares a file with a grant's own. An `unrelated` file comes from a history that this server has never had. */
export function compareFile(file: FileId, grant: Grant): 'not-newer' | 'newer' | 'unrelated' {
  const [series, own] = [grantSeries(grant), grantFile(grant)];
  if (!series.includes(file.series)) return 'unrelated';
  const ahead = series.indexOf(file.series) - series.indexOf(own.series) || file.number - own.number;
  return ahead > 0 ? 'newer' : 'not-newer';
}
