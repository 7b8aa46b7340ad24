import type { Stage } from './events.ts';

export const STREAM = 'QUORATE';

export const SNAPSHOT_VERBS = ['list', 'ranges', 'read', 'upload', 'build', 'verify', 'delete'] as const;
export type SnapshotVerb = (typeof SNAPSHOT_VERBS)[number];

/** Every NATS subject. Pass `*` for a part to get a pattern to subscribe to. */
export const subjects = {
  command: (cluster: string, verb: string) => `quorate.cmd.${cluster}.${verb}`,
  hostCommand: (host: string, verb: string) => `quorate.host.${host}.${verb}`,
  refused: (cluster: string) => `quorate.refused.${cluster}`,
  commands: 'quorate.cmd.>',
  hostCommands: 'quorate.host.>',

  access: (name: string, verb: string) => `quorate.access.${name}.${verb}`,
  accessList: 'quorate.access.list',
  accessReadmit: 'quorate.access.readmit',
  accessToken: 'quorate.access.token',
  accessRequests: 'quorate.access.>',
  secret: (verb: 'rotate' | 'cancel' | 'status' | 'renew') => `quorate.secret.${verb}`,
  secretRequests: 'quorate.secret.*',

  decision: (cluster: string) => `quorate.evt.cluster.${cluster}`,
  memberEvent: (cluster: string, host: string, stage: Stage | '*') =>
    `quorate.evt.member.${cluster}.${host}.${stage}`,
  /** `rest` is the cluster, the host and the stage, or a pattern for them. */
  memberEvents: (rest: string) => `quorate.evt.member.${rest}`,
  /** The two patterns that match all of one cluster's entries in the log. */
  clusterEventFilters: (cluster: string) => [
    `quorate.evt.cluster.${cluster}`,
    `quorate.evt.member.${cluster}.>`,
  ],
  hostEvent: (host: string) => `quorate.evt.host.${host}`,
  accessEvent: (name: string) => `quorate.evt.access.${name}`,
  auditEvent: (name: string) => `quorate.evt.audit.${name}`,
  events: 'quorate.evt.>',

  queryCluster: (cluster: string) => `quorate.query.cluster.${cluster}`,
  queryClusters: 'quorate.query.clusters',
  queryHosts: 'quorate.query.hosts',
  queryExposures: 'quorate.query.exposures',
  queryOperation: (id: string) => `quorate.query.operation.${id}`,
  queryWait: (cluster: string) => `quorate.query.wait.${cluster}`,
  queryEvents: 'quorate.query.events',
  queryClusterEvents: (cluster: string) => `quorate.query.events.${cluster}`,
  queries: 'quorate.query.>',

  snapshotRequest: (cluster: string, verb: SnapshotVerb | '*') => `quorate.snapshot.${cluster}.${verb}`,
  /** The parts of an upload go to the server that began it. */
  snapshotParts: (cluster: string, scheduler: string, upload: string) =>
    `quorate.snapshot.${cluster}.part.${scheduler}.${upload}`,
  /** A host reads the snapshot that it is verifying from the server that asked it to. */
  snapshotToVerify: (cluster: string, scheduler: string, job: string) =>
    `quorate.snapshot.${cluster}.scratch.${scheduler}.${job}`,
  snapshotRequests: 'quorate.snapshot.>',

  logs: (cluster: string, host: string) => `quorate.logs.${cluster}.${host}`,
  logRequests: 'quorate.logs.>',
  setAsideList: (host: string) => `quorate.set-aside.${host}.list`,
  setAsideDelete: (host: string, cluster: string) => `quorate.set-aside.${host}.delete.${cluster}`,
  setAsideRequests: 'quorate.set-aside.>',

  // The agents' subjects are internal. Except for the roll call, they lie under the host's name. A subject that the
  // host sends on has one more token, and one that it receives on has two.
  fromAgent: (host: string) => `quorate.agent.${host}.*`,
  toAgent: (host: string) => `quorate.agent.${host}.*.*`,
  answer: (host: string, id: string) => `quorate.agent.${host}.answer-${id}`,
  report: (host: string) => `quorate.agent.${host}.report`,
  certify: (host: string) => `quorate.agent.${host}.certify`,
  login: (host: string) => `quorate.agent.${host}.login`,
  admission: (host: string) => `quorate.agent.${host}.admission`,
  checkUp: (host: string) => `quorate.agent.${host}.any.check-up`,
  renewCredentials: (host: string) => `quorate.agent.${host}.any.renew-credentials`,
  // These go to one agent process, since several may claim the same host name.
  assign: (host: string, boot: string) => `quorate.agent.${host}.${boot}.assign`,
  probe: (host: string, boot: string) => `quorate.agent.${host}.${boot}.probe`,
  turnAway: (host: string, boot: string) => `quorate.agent.${host}.${boot}.turn-away`,
  pace: (host: string, boot: string) => `quorate.agent.${host}.${boot}.pace`,
  surveyEtcd: (host: string, boot: string) => `quorate.agent.${host}.${boot}.survey-etcd`,
  takeSnapshot: (host: string, boot: string) => `quorate.agent.${host}.${boot}.snapshot`,
  readChanges: (host: string, boot: string) => `quorate.agent.${host}.${boot}.changes`,
  verifySnapshot: (host: string, boot: string) => `quorate.agent.${host}.${boot}.verify-snapshot`,
  readLog: (host: string, boot: string) => `quorate.agent.${host}.${boot}.read-log`,
  listFolders: (host: string, boot: string) => `quorate.agent.${host}.${boot}.list-set-aside`,
  deleteFolder: (host: string, boot: string) => `quorate.agent.${host}.${boot}.delete-set-aside`,
  checkLogin: (host: string, boot: string, member: string) =>
    `quorate.agent.${host}.${boot}.check-login-${member}`,
  rollCall: 'quorate.roll-call',
  snapshotStatuses: 'quorate.shelves',
  /** One snapshot scheduler asks another here. */
  toScheduler: (scheduler: string) => `quorate.schedulers.${scheduler}`,
  /** Servers tell and ask each other about a rotation of the secret here, and a new server asks for the secret. */
  amongServers: (topic: 'join' | 'rotation' | 'applied' | `request.${string}`) => `quorate.servers.${topic}`,
  /** Servers that share an HTTP token tell each other here which browsers have signed out. */
  sessions: 'quorate.sessions',

  // On a secured bus, a caller's message or JetStream call arrives in the control plane's account on this subject.
  from: (role: string, name: string, subject: string) =>
    subject.replace('quorate.', `quorate.as.${role}.${name}.`),
  /** An event or a refusal is copied to this subject for a confined caller, whose account maps it back. */
  to: (name: string, subject: string) => subject.replace('quorate.', `quorate.to.${name}.`),
  /** nats-server announces here that a connection of this account has ended. */
  disconnected: (account: string) => `quorate.disconnected.${account}`,
  /** nats-server announces here that it has refused a login. */
  loginRefused: (node: string) => `quorate.login-refused.${node}`,
  jetStream: (call: string) => `quorate.js.${call}`,
  /** A reader's pulls and acknowledgements arrive under this, followed by the subject that it sent them on. */
  consumerTraffic: (subject: string) => `quorate.consume.${subject}`,
  /** A reader's account maps this subject back to one of its inboxes. */
  toInbox: (name: string, inbox: string) => `quorate.to.${name}.${inbox}`,
} as const;
