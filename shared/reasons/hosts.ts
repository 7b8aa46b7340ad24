import type { Reason } from '../contracts/errors.ts';
import { LIMITS } from '../contracts/limits.ts';
import { list, listSome } from '../runtime/words.ts';

export const agentSilent = (host: string, consequence: string): Reason => ({
  code: 'agent-silent',
  host,
  message: `the agent on ${host} is not reporting${consequence}`,
  hint: `Check that ${host} is up, that its agent runs, and that it can reach the bus.`,
});

export const assignmentPending = (host: string): Reason => ({
  code: 'assignment-pending',
  host,
  message: `the agent on ${host} has not accepted its assignment yet`,
  hint: `If this lasts, check that the agent on ${host} runs.`,
});

export const hostDrained = (host: string): Reason => ({
  code: 'host-drained',
  host,
  message: `${host} is drained`,
  hint: `First: quorate undrain ${host}`,
});

export const UPGRADE_HINT =
  'Install the server\'s release of Quorate there and restart the agent, which restarts no etcd. "quorate hosts" shows each agent\'s version.';

export const hostAwaited = (host: string): Reason => ({
  code: 'host-awaited',
  host,
  message: `${host} has not booted yet: no agent has registered under that name`,
  hint: `Start it there: quorate agent --host ${host} --dir …`,
});

/** `tasks` says what agents of these versions cannot do. */
export const agentOutdated = (hosts: string[], versions: string[], tasks: string[]): Reason => ({
  code: 'agent-outdated',
  host: hosts[0],
  message: `upgrade the agent on ${listSome(hosts)}: Quorate ${list(versions)} cannot ${tasks.join(', nor ')}`,
  hint: UPGRADE_HINT,
});

export const stopUnconfirmed = (cluster: string, host: string): Reason => ({
  code: 'stand-down-pending',
  host,
  message: `${host} has not confirmed that its etcd of ${cluster} has stopped`,
  hint: `It is stopped when its agent returns. If the host is gone for good: quorate hosts forget ${host}`,
});

export const tooManyHosts = (host: string): Reason => ({
  code: 'too-many-hosts',
  host,
  message: `${host} cannot register: this control plane has ${LIMITS.hosts} hosts, which is the limit`,
  hint: 'Make room with "quorate hosts forget", and it registers by itself. Or give it to another control plane.',
});

export const READ_ONLY_HINT =
  'The kernel does that after disk errors, so read its log, repair the file system and mount it writable again. Under systemd, also check ReadWritePaths=.';

/** `evidence` says what shows that the machine of `host` is now called `newName`. */
export const hostRenamed = (cluster: string, host: string, newName: string, evidence: string): Reason => ({
  code: 'host-renamed',
  host,
  message: `${host} seems to be back under the name ${newName}: ${evidence}`,
  hint: `A member belongs to its host's name, so start that agent with --host ${host} and the credentials of ${host}. To keep the new name, give its agent a --dir of its own and run: quorate replace ${cluster} ${host} ${newName}`,
});
