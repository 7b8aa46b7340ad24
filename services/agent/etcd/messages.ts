// These functions turn etcd's responses into Quorate's own types. etcd3 gives each 64-bit number as a decimal string.

import type { IHashKVResponse, IMember } from 'etcd3';
import type { EtcdStatus, MemberListEntry } from '../../../shared/contracts/report.ts';
import type { Hash } from '../../../shared/etcd/client.ts';
import { toHexId } from '../../../shared/etcd/ids.ts';
import type { StatusResponse } from './etcd3.ts';

export const toStatus = (status: StatusResponse): EtcdStatus => ({
  version: status.version,
  leader: status.leader === '0' ? undefined : toHexId(status.leader),
  learner: status.isLearner,
  term: Number(status.raftTerm),
  raftIndex: Number(status.raftIndex),
  appliedIndex: Number(status.raftAppliedIndex),
  dbBytes: Number(status.dbSize),
  dbBytesInUse: Number(status.dbSizeInUse),
  revision: Number(status.header.revision),
  downgrading: status.downgradeInfo?.enabled || undefined,
  alarms: status.errors.flatMap((text) => {
    const kind = /alarm:(\w+)/.exec(text)?.[1];
    return kind ? { kind, memberId: toHexId(/memberID:(\d+)/.exec(text)?.[1] ?? '0') } : [];
  }),
});

export const toMemberListEntry = (member: IMember): MemberListEntry => ({
  id: toHexId(member.ID),
  name: member.name,
  peerUrl: member.peerURLs[0] ?? '',
  clientUrl: member.clientURLs[0],
  learner: member.isLearner,
});

export const toHash = ({ header, hash, compact_revision }: IHashKVResponse): Hash => ({
  hash: Number(hash).toString(16),
  revision: Number(header.revision),
  compactRevision: Number(compact_revision),
});
