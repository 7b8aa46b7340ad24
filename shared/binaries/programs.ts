export type Server = 'etcd' | 'nats-server';
export type Program = Server | 'etcdctl';

interface ProgramInfo {
  /** The oldest major and minor version that Quorate works with. */
  readonly floor: readonly [major: number, minor: number];
  readonly versionArgument: string;
  readonly debianPackage: string;
  readonly debianPath: string;
  /** The upstream project whose release archive holds the program. */
  readonly project: Server;
  /** A program that later versions bring along, and that is kept with it. */
  readonly companion?: string;
}

export const PROGRAMS: Record<Program, ProgramInfo> = {
  etcd: {
    floor: [3, 4],
    versionArgument: '--version',
    debianPackage: 'etcd-server',
    debianPath: 'usr/bin/etcd',
    project: 'etcd',
    // From 3.5 on it restores snapshots, and from 3.6 on nothing else does.
    companion: 'etcdutl',
  },
  etcdctl: {
    floor: [3, 4],
    versionArgument: 'version',
    debianPackage: 'etcd-client',
    debianPath: 'usr/bin/etcdctl',
    project: 'etcd',
  },
  'nats-server': {
    floor: [2, 9],
    versionArgument: '--version',
    debianPackage: 'nats-server',
    debianPath: 'usr/sbin/nats-server',
    project: 'nats-server',
  },
};

export const formatRequirement = (program: Program): string =>
  `${program} ${PROGRAMS[program].floor.join('.')}+`;
