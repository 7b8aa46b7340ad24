// What an agent may find in the way of an import on its own host.

import type { Reason } from '../contracts/errors.ts';
import { list } from '../runtime/words.ts';

const UNTOUCHED = 'Nothing was changed.';

export const versionTooOld = (host: string, version: string): Reason => ({
  code: 'version-mismatch',
  host,
  message: `${host} runs etcd ${version}, and Quorate runs 3.4 and later`,
  hint: `Upgrade it first. ${UNTOUCHED}`,
});

export const memberUnhealthy = (host: string, why: string): Reason => ({
  code: 'cluster-unhealthy',
  host,
  message: `the etcd on ${host} is not healthy: ${why}`,
  hint: `Quorate imports only a cluster in which every member serves. ${UNTOUCHED}`,
});

export const alarmRaised = (kinds: string[]): Reason => ({
  code: 'cluster-unhealthy',
  message: `etcd has raised the alarm ${list([...new Set(kinds)])}`,
  hint: `Remove its cause, clear it with "etcdctl alarm disarm", and import then. ${UNTOUCHED}`,
});

export const importNeedsLogin = (host: string): Reason => ({
  code: 'login-needed',
  host,
  message: `etcd's auth is on, and the agent on ${host} has neither a certificate nor a password of a user with the role root`,
  hint: `Pass --password-file, with --user if that is not root. If etcd has client-cert-auth, --ca-cert and --ca-key do too. ${UNTOUCHED}`,
});

export const noClientCertificate = (host: string, files: { cert: string; key: string }): Reason => ({
  code: 'ca-key-missing',
  host,
  message: `the client port on ${host} asks for a certificate, and would accept none of the member's own from a client`,
  hint: `Pass --ca-cert and --ca-key, or give each agent's user a client certificate in ${files.cert} and ${files.key}. ${UNTOUCHED}`,
});

export const caUnfit = (host: string, why: string): Reason => ({
  code: 'ca-unusable',
  host,
  message: `Quorate cannot issue from this CA for the etcd on ${host}: ${why}`,
  hint: `Give the CA of the client ports, or leave --ca-key out, so that the members keep their certificates. ${UNTOUCHED}`,
});

export const portsOutOfRange = (host: string, ports: number[]): Reason => ({
  code: 'etcd-not-found',
  host,
  message: `the etcd on ${host} advertises the port ${list(ports.map(String))}, which is not among the agent's --ports`,
  hint: `Restart that agent with a range that has both the client port and the peer port. ${UNTOUCHED}`,
});

export const urlNotKept = (host: string, why: string): Reason => ({
  code: 'setting-not-kept',
  host,
  message: `the URLs of the etcd on ${host} cannot be kept: ${why}`,
  hint: `Change that in its old configuration, restart it, and import then. ${UNTOUCHED}`,
});

export const settingNotKept = (
  host: string,
  { name, value, why }: { name: string; value: string; why: string },
): Reason => ({
  code: 'setting-not-kept',
  host,
  message: `the setting ${name}=${value} of the etcd on ${host} cannot be kept, since ${why}`,
  hint: `To import the cluster without it, pass --unset ${name}. ${UNTOUCHED}`,
});

export const settingsIgnored = (host: string, parts: string[]): Reason => ({
  code: 'setting-ignored',
  host,
  message: `the etcd on ${host} ignores ${parts.join('; ')}`,
  hint: 'That has no effect now, and has none under Quorate either.',
});

export const configChanged = (host: string): Reason => ({
  code: 'config-changed',
  host,
  message: `the etcd on ${host} is no longer run as it was when the import began`,
  hint: 'Run the import again, which reads it anew.',
});

export const volumeDiffers = (host: string, point: string, etcdDir: string): Reason => ({
  code: 'volume-differs',
  host,
  message: `the data on ${host} stays on the volume at ${point}, but a member that is rebuilt or restored there gets its data under ${etcdDir}`,
  hint: `To keep those on that volume too, give the agent an --etcd-dir under ${point} before the import.`,
});
