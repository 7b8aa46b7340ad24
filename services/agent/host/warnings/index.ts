import { memberClientUrl } from '../../../../shared/contracts/address.ts';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { EtcdStatus } from '../../../../shared/contracts/report.ts';
import { localDialUrl } from '../../etcd/local-url.ts';
import type { Credentials } from '../keyring.ts';
import type { AgentOptions } from '../options.ts';
import type { FsyncGauge } from './fsync.ts';
import { fragmentationWarning, quotaWarning, roomWarning } from './space.ts';

/** Collects the warnings about a running member's disk and database. `status` is undefined while etcd is silent. */
export async function collectWarnings(
  options: AgentOptions,
  assignment: Assignment,
  status: EtcdStatus | undefined,
  gauge: FsyncGauge,
  credentials: Credentials | undefined,
): Promise<Reason[]> {
  const { host, address, etcdDir } = options;
  const url = localDialUrl(options)(memberClientUrl({ ...assignment.placement, address }));
  await gauge.read(url, status?.raftIndex, performance.now(), credentials?.client);
  const spaceWarnings = status
    ? [
        quotaWarning(assignment, status),
        fragmentationWarning(assignment, status),
        await roomWarning(options, status),
      ]
    : [];
  return [...spaceWarnings, gauge.warning(host, etcdDir)].filter((warning) => warning !== undefined);
}
