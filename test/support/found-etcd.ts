// What an agent's survey says of an old etcd, for tests that have no real one.

import { memberClientUrl, memberPeerUrl } from '../../shared/contracts/address.ts';
import { type HostSetup, INHERITED_FILES } from '../../shared/contracts/import.ts';
import type { MemberListEntry } from '../../shared/contracts/report.ts';
import type { FoundEtcd, FoundTls } from '../../shared/contracts/survey.ts';

export function foundTls(hasTls = false): FoundTls {
  const trust = hasTls ? ['old-ca '] : [];
  return { clientTrust: trust, peerTrust: trust, serverTrust: trust, certificates: [], obstacles: [] };
}

interface Facts {
  clusterId: string;
  /** Each member is named after its host. */
  members: MemberListEntry[];
  leader: string | undefined;
  setup: Pick<HostSetup, 'placement' | 'version'> & Partial<HostSetup>;
}

export function foundEtcd(host: string, { clusterId, members, leader, setup }: Facts): FoundEtcd {
  const { placement } = setup;
  const [clientUrls, peerUrls] = [[memberClientUrl(placement)], [memberPeerUrl(placement)]];
  const memberId = members.find(({ peerUrl }) => peerUrl === peerUrls[0]).id;
  const files = placement.tls ? Object.entries(INHERITED_FILES) : [];
  return {
    clusterId,
    memberId,
    members: members.map(({ id, name, peerUrl, learner }) => ({
      ...{ id, name, learner },
      peerUrls: [peerUrl],
      clientUrls: [],
    })),
    leads: leader === memberId,
    setup: {
      name: host,
      supervisor: { kind: 'systemd', unit: 'etcd.service' },
      ...{ dataDir: '/var/lib/etcd', walDir: '/var/lib/etcd/member/wal', mounts: [] },
      ...{ listenClientUrls: clientUrls, listenPeerUrls: peerUrls, clientUrls, peerUrls },
      ...{ settings: {}, tlsChecks: {}, names: [], digest: 'reviewed' },
      tlsFiles: Object.fromEntries(files.map(([flag, name]) => [flag, `/etc/etcd/${name}`])),
      ...setup,
    },
    clientAuth: placement.tls ? 'user' : 'none',
    tls: foundTls(placement.tls),
    ...{ obstacles: [], takeoverObstacles: [], warnings: [] },
  };
}
