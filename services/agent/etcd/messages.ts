// etcd's answers, by the field numbers of its api/etcdserverpb/rpc.proto. A field that is zero or empty is not sent.

import { z } from 'zod';
import type { EtcdStatus, MemberListEntry } from '../../../shared/contracts/report.ts';
import { minorOf } from '../../../shared/contracts/settings.ts';
import type { Hash, Versions } from '../../../shared/etcd/client.ts';
import { entriesOf } from '../../../shared/etcd/storage/protobuf.ts';
import { hexId } from './peer-port.ts';

/** Throws if the bytes are no protobuf message. */
export function messageIn(bytes: Buffer | undefined) {
  const entries = bytes ? entriesOf(bytes) : [];
  if (!entries) throw new Error('its answer cannot be read');
  const all = (field: number) =>
    entries.flatMap(([number, value]) => (number === field && typeof value !== 'bigint' ? [value] : []));
  const whole = (field: number) => {
    const value = entries.findLast(([number]) => number === field)?.[1];
    return typeof value === 'bigint' ? value : 0n;
  };
  return {
    all,
    first: (field: number) => all(field)[0],
    number: (field: number) => Number(whole(field)),
    id: (field: number) => whole(field).toString(16),
  };
}
export type Message = ReturnType<typeof messageIn>;

export function headerIn(answer: Message): { clusterId: string; memberId: string; revision: number } {
  const header = messageIn(answer.first(1));
  return { clusterId: header.id(1), memberId: header.id(2), revision: header.number(3) };
}

export const statusIn = (answer: Message): EtcdStatus => ({
  version: answer.first(2)?.toString() ?? '',
  leader: answer.number(4) === 0 ? undefined : answer.id(4),
  learner: answer.number(10) !== 0,
  term: answer.number(6),
  raftIndex: answer.number(5),
  dbBytes: answer.number(3),
  dbBytesInUse: answer.number(9),
  revision: headerIn(answer).revision,
  downgrading: messageIn(answer.first(13)).number(1) === 0 ? undefined : true,
  alarms: answer.all(8).flatMap((error) => {
    const text = error.toString();
    const kind = /alarm:(\w+)/.exec(text)?.[1];
    return kind ? { kind, memberId: hexId(/memberID:(\d+)/.exec(text)?.[1] ?? '0') } : [];
  }),
});

export const membersIn = (answer: Message): MemberListEntry[] =>
  answer
    .all(2)
    .map(messageIn)
    .map((member) => ({
      id: member.id(1),
      name: member.first(2)?.toString() ?? '',
      peerUrl: member.first(3)?.toString() ?? '',
      clientUrl: member.first(4)?.toString(),
      learner: member.number(5) !== 0,
    }));

export const hashIn = (answer: Message): Hash => ({
  hash: answer.id(2),
  revision: headerIn(answer).revision,
  compactRevision: answer.number(3),
});

export const blobIn = (answer: Message): Buffer => answer.first(3) ?? Buffer.alloc(0);

/** One that etcd has not decided reads `not_decided` or `unknown`. */
const Minor = z
  .string()
  .regex(/^3\.\d+/)
  .transform(minorOf);
const VersionAnswer = z.object({
  etcdserver: Minor,
  etcdcluster: Minor.optional().catch(undefined),
  storage: Minor.optional().catch(undefined),
});

/** From the JSON at `/version`. */
export function versionsIn(text: string): Versions {
  const { etcdserver, etcdcluster, storage } = VersionAnswer.parse(JSON.parse(text));
  return { server: etcdserver, cluster: etcdcluster, storage };
}
