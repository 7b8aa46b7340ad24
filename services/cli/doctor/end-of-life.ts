import { endOfNode, isNatsPastItsEnd, OLDEST_MAINTAINED_NATS } from '../../../shared/binaries/support.ts';
import type { Finding } from '../../../shared/contracts/doctor.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { HostView } from '../../../shared/contracts/views.ts';
import { list, listSome } from '../../../shared/runtime/words.ts';

/** Returns a note for each of these nats-server versions that is past its end of life. */
export const natsEndOfLifeNotes = (versions: string[]): Reason[] =>
  versions.filter(isNatsPastItsEnd).map(
    (version): Reason => ({
      code: 'nats-end-of-life',
      message: `nats-server ${version} is past its end of life, and gets no more security fixes`,
      hint: `Move to ${OLDEST_MAINTAINED_NATS.join('.')} or later. install.sh does that for a server's own bus, and "quorate programs fetch nats-server" gets one for any other.`,
    }),
  );

/** Examines the Node versions of the agents and of this process (`ownVersion`). */
export function examineNode(
  ownVersion: string,
  hosts: Pick<HostView, 'name' | 'nodeVersion'>[],
  wallMs: number,
): Finding {
  const all = [{ name: 'this machine', nodeVersion: ownVersion }, ...hosts];
  const versions = [...new Set(all.flatMap(({ nodeVersion }) => nodeVersion ?? []))];
  const notes = versions.flatMap((version): Reason | Reason[] => {
    const day = endOfNode(version, wallMs);
    if (!day) return [];
    const places = all.filter(({ nodeVersion }) => nodeVersion === version).map(({ name }) => name);
    return {
      code: 'node-end-of-life',
      message: `Node ${version}, on ${listSome(places, 'other host')}, reached its end of life on ${day}`,
      hint: "Install a maintained release of Node, or a package of Quorate that was built with one, and restart Quorate's services: etcd runs on. A distribution may go on mending its own package for longer.",
    };
  });
  return { area: 'control-plane', name: 'runtime', summary: `Node ${list(versions)}`, problems: [], notes };
}
