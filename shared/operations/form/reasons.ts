import type { Reason } from '../../contracts/errors.ts';

export const clusterDiffers = (cluster: string, differences: string[]): Reason => ({
  code: 'cluster-differs',
  message: `${cluster} exists already, and differs in ${differences.join('; ')}`,
  hint: 'Change it with "quorate add", "remove", "replace", "restart --set", "upgrade" or "restore". For its TLS, destroy it first or choose another name.',
});
