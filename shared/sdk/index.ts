export type { AccessChanged, Credentials, Grant, Readmitted, Role } from '../contracts/access.ts';
export type { TrackedCertificate } from '../contracts/certificates.ts';
export type { RestorableRange } from '../contracts/changes.ts';
export type { Accepted, PlannedStep } from '../contracts/commands.ts';
export { QuorateError, type Reason } from '../contracts/errors.ts';
export type { LogPage } from '../contracts/etcd-log.ts';
export type { Health, MemberEvent, Stage } from '../contracts/events.ts';
export type { Handover } from '../contracts/handover.ts';
export type { TokenMade } from '../contracts/join.ts';
export type { LoggedEvent } from '../contracts/log.ts';
export type { PastClusterView } from '../contracts/queries.ts';
export type { SecretStatus } from '../contracts/secret-rotation.ts';
export type { SetAsideDeleted, SetAsideFolder } from '../contracts/set-aside.ts';
export type { Schedule, Snapshot, Verification } from '../contracts/snapshots.ts';
export type {
  CaView,
  ClusterView,
  Exposure,
  HostView,
  MemberHealth,
  MemberView,
  OperationSummary,
  OperationView,
} from '../contracts/views.ts';
export type { ClusterVerb, HostVerb } from '../operations/index.ts';
export type { Access, GrantOptions, ReadmitChoice, TokenOptions } from './access.ts';
export type { Quorate } from './client.ts';
export { type ConnectOptions, connect } from './connect.ts';
export type { EtcdCertificateOptions, EtcdOptions } from './etcd.ts';
export type { EventsOptions } from './events.ts';
export type { LogsOptions } from './logs.ts';
export type {
  CallOptions,
  CommandBody,
  FollowOptions,
  HostCommandBody,
  ProgressOptions,
  Receipt,
  WaitOptions,
  WorkOptions,
} from './options.ts';
export type { RotateSecretOptions, ServerSecret } from './secret.ts';
export type { SetAside, SetAsideDeleteOptions, SetAsideList, SetAsideListOptions } from './set-aside.ts';
export { verifySnapshotFile } from './snapshot-files.ts';
export type { SnapshotGetOptions, Snapshots, TransferOptions } from './snapshots.ts';
