import type { Reason } from '../../shared/contracts/errors.ts';

export const agentError = (host: string, what: string): Reason => ({
  code: 'agent-error',
  host,
  message: `the agent on ${host} ${what}`,
  hint: 'It keeps trying. Check the disks under its --dir and --etcd-dir.',
});
