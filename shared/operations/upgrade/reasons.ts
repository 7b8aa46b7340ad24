import type { Reason } from '../../contracts/errors.ts';
import { minorVersion } from '../../etcd/version.ts';

export const downgradeNeedsAllUp = (cluster: string, host: string): Reason => ({
  code: 'member-down',
  host,
  message: `${host} is not up, and etcd begins a downgrade only when every member answers`,
  hint: `Bring it back or remove it first. "quorate status ${cluster}" says what is wrong with it.`,
});

export const notAnUpgrade = (cluster: string, version: string, newest: string): Reason => ({
  code: 'downgrade',
  message: `etcd ${version} is older than the ${newest} that runs`,
  hint: `To go back to it: quorate downgrade ${cluster} --to ${version}`,
});

export const notADowngrade = (cluster: string, version: string, oldest: string): Reason => ({
  code: 'not-a-downgrade',
  message: `etcd ${version} is newer than the ${oldest} that runs`,
  hint: `To go to it: quorate upgrade ${cluster} --to ${version}`,
});

export const noWayBack = (version: string, oldest: string): Reason => ({
  code: 'downgrade',
  message: `etcd has no way back from 3.${minorVersion(oldest)} to 3.${minorVersion(version)} for a running cluster`,
  hint: `Form a new cluster on that version from a snapshot: quorate form NAME --etcd-version ${version} --from-snapshot FILE`,
});
