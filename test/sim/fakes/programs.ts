import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { isVersion, minorVersion } from '../../../shared/etcd/version.ts';

export const [OLD, NEW] = ['3.5.30', '3.6.18'];
/** A flag that no etcd has. */
export const REJECTED_FLAG = 'no-such-flag';

/** The etcd binaries of one host. */
export class Programs {
  installed = [OLD];
  /** The version that each member last ran. */
  readonly pinned = new Map<string, string>();
  /** The versions that the agent has copied, because one of its members has run them. */
  readonly kept = new Set<string>();
  /** A version that answers `--version`, but exits `afterMs` after it is started. */
  broken: { version: string; afterMs: number } | undefined;

  get versions() {
    return [...new Set([...this.installed, ...this.kept])];
  }

  pin(member: string, version: string) {
    this.pinned.set(member, version);
    this.kept.add(version);
  }

  /** Models the loss of the agent's folder. */
  forget() {
    this.pinned.clear();
    this.kept.clear();
  }

  /** Returns the version that a start would run, or undefined if the host has none that fits. */
  choose({ member, spec: { etcdVersion }, clusterVersion }: Assignment) {
    const offered = [this.pinned.get(member) ?? [], this.versions].flat();
    if (etcdVersion !== undefined) return offered.find((version) => isVersion(version, etcdVersion));
    if (this.pinned.has(member) || clusterVersion === undefined) return offered[0];
    const ahead = (by: number) =>
      offered.find((version) => minorVersion(version) === minorVersion(clusterVersion) + by);
    return ahead(0) ?? ahead(1);
  }
}
