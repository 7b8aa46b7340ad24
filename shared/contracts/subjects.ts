import type { Stage } from './events.ts';

export const STREAM = 'QUORATE';

/** Every NATS subject. Pass `*` for a part to get the pattern that subscribes to it. */
export const subjects = {
  command: (cluster: string, verb: string) => `quorate.cmd.${cluster}.${verb}`,
  hostCommand: (host: string, verb: string) => `quorate.host.${host}.${verb}`,
  refused: (cluster: string) => `quorate.refused.${cluster}`,
  commands: 'quorate.cmd.>',
  hostCommands: 'quorate.host.>',

  decision: (cluster: string) => `quorate.evt.cluster.${cluster}`,
  memberEvent: (cluster: string, host: string, stage: Stage | '*') =>
    `quorate.evt.member.${cluster}.${host}.${stage}`,
  hostEvent: (host: string) => `quorate.evt.host.${host}`,
  events: 'quorate.evt.>',

  queryCluster: (cluster: string) => `quorate.query.cluster.${cluster}`,
  queryClusters: 'quorate.query.clusters',
  queryHosts: 'quorate.query.hosts',
  queryOperation: (id: string) => `quorate.query.operation.${id}`,
  queryWait: (cluster: string) => `quorate.query.wait.${cluster}`,
  queries: 'quorate.query.>',

  // Internal. All that one host sends or receives lies under its name, apart from the roll call.
  report: (host: string) => `quorate.agent.${host}.report`,
  certify: (host: string) => `quorate.agent.${host}.certify`,
  checkUp: (host: string) => `quorate.agent.${host}.check-up`,
  // These go to one run of one agent, since several may claim a name.
  assign: (host: string, boot: string) => `quorate.agent.${host}.${boot}.assign`,
  probe: (host: string, boot: string) => `quorate.agent.${host}.${boot}.probe`,
  turnAway: (host: string, boot: string) => `quorate.agent.${host}.${boot}.turn-away`,
  rollCall: 'quorate.roll-call',
} as const;
