import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { isVersion, minorVersion } from '../../../shared/etcd/version.ts';

export const [OLD, NEW] = ['3.5.30', '3.6.18'];
/** A flag that no etcd has. */
export const REJECTED_FLAG = 'no-such-flag';

/** The etcd programs of one host. */
export class Programs {
  installed = [OLD];
  /** The version that each member last ran. */
  readonly pinned = new Map<string, string>();
  /** The agent's own copies of what its members have run. */
  readonly kept = new Set<string>();
  /** A version that says what it is when it is asked, and exits this long after it is started. */
  broken: { version: string; afterMs: number } | undefined;

  get versions() {
    return [...new Set([...this.installed, ...this.kept])];
  }

  pin(member: string, version: string) {
    this.pinned.set(member, version);
    this.kept.add(version);
  }

  /** The agent's folder is gone. */
  forget() {
    this.pinned.clear();
    this.kept.clear();
  }

  /** The version that a start would run, if the host has one that fits. */
  choose({ member, spec: { etcdVersion }, clusterVersion }: Assignment) {
    const offered = [this.pinned.get(member) ?? [], this.versions].flat();
    if (etcdVersion !== undefined) return offered.find((version) => isVersion(version, etcdVersion));
    if (this.pinned.has(member) || clusterVersion === undefined) return offered[0];
    const ahead = (by: number) =>
      offered.find((version) => minorVersion(version) === minorVersion(clusterVersion) + by);
    return ahead(0) ?? ahead(1);
  }
}
