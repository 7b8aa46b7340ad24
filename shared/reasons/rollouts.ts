import type { Reason } from '../contracts/errors.ts';
import { list } from '../runtime/words.ts';

export const versionMissing = (wanted: string, offers: { host: string; versions: string[] }[]): Reason => ({
  code: 'version-missing',
  message: `no etcd ${wanted} is on every host: ${offers.map(({ host, versions }) => `${host} has ${list(versions) || 'none'}`).join('; ')}`,
  hint: 'Install the same release on each host, and name it to the agent with a further --etcd-bin. "quorate hosts" shows what they have.',
});

const waitOrCancel = (cluster: string): string =>
  `Wait with "quorate wait ${cluster} --for settled", or call it off with "quorate cancel ${cluster}".`;

/** Refuses a command that is safe by itself, but after which the guard would stop the open rollout with `risk`. */
export const wouldBlockRollout = (cluster: string, kind: string, risk: Reason): Reason => ({
  ...risk,
  message: `the ${kind} of ${cluster} that is open could not go on after that: ${risk.message}`,
  hint: waitOrCancel(cluster),
});

export function rolloutRunning(cluster: string, kind: string, suggestDowntime: boolean): Reason {
  const toAllow = suggestDowntime
    ? ' To let it interrupt service, repeat its own command with --allow-downtime.'
    : '';
  return {
    code: 'rollout-running',
    message: `${kind === 'upgrade' ? 'an' : 'a'} ${kind} is going through the members of ${cluster}, and there is one rollout at a time`,
    hint: `${waitOrCancel(cluster)}${toAllow}`,
  };
}

export const rolloutFailed = (
  cluster: string,
  kind: string,
  host: string,
  version: string | undefined,
  cause: Reason,
): Reason => ({
  code: 'rollout-failed',
  host,
  message: `the ${kind} of ${cluster} has stopped, since ${host} failed on ${version === undefined ? 'its new settings' : `etcd ${version}`} and was put back to what it had: ${cause.message}`,
  hint: `No later member was touched. Mend the cause and run it again. "quorate status ${cluster}" shows what each member runs.`,
});

export const membershipFirst = (cluster: string, kind: string, changing: string[]): Reason => ({
  code: 'membership-first',
  message: `the ${kind} of ${cluster} goes on once ${list(changing)} ${changing.length === 1 ? 'has' : 'have'} joined or left`,
  hint: `To call it off: quorate cancel ${cluster}`,
});

export const settingsDiffer = (cluster: string, hosts: string[]): Reason => ({
  code: 'settings-differ',
  host: hosts[0],
  message: `a restart that did not finish has left ${list(hosts)} on other settings than those of ${cluster}`,
  hint: `Run it again to finish it, or put them back with: quorate restart ${cluster}`,
});

export const versionsDiffer = (cluster: string, running: { host: string; version: string }[]): Reason => ({
  code: 'versions-differ',
  message: `the members of ${cluster} run different minor versions: ${running.map(({ host, version }) => `${host} ${version}`).join(', ')}`,
  hint: `"quorate upgrade ${cluster} --to VERSION" takes them all to the newer, and "quorate downgrade" to the older.`,
});

export const specVersionUnused = (
  cluster: string,
  specVersion: string | undefined,
  running: string,
): Reason => ({
  code: 'versions-differ',
  message: `${cluster} is set to etcd ${specVersion}, and no member runs that since a rollout stopped in its last turn`,
  hint: `To keep what they run: quorate upgrade ${cluster} --to ${running}`,
});
