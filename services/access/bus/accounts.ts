import { ASK_NODES, reloadNode } from '../../../shared/bus/nats/nodes.ts';
import type { Credentials, Grant } from '../../../shared/contracts/access.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { passwordOf } from '../passwords.ts';

// Permissions do not keep the users of one account apart: a chosen reply subject makes a responder write where the
// user may not. So each has an account of its own, in which a reply can reach nothing but what that account imports.

const CONTROL_PLANE = 'QUORATE';
const SYSTEM = 'QUORATE_SYSTEM';
/** The system account that a nats-server has unless it is given another. Naming it needs no restart. */
const DEFAULT_SYSTEM = '$SYS';
const DISCONNECTS = '$SYS.ACCOUNT.*.DISCONNECT';
const REFUSALS = '$SYS.SERVER.*.CLIENT.AUTH.ERR';
const [ASK, RELOAD] = ['$SYS.REQ.SERVER.PING.JSZ', '$SYS.REQ.SERVER.*.RELOAD'];
const PULL = `$JS.API.CONSUMER.MSG.NEXT.${STREAM}.*`;
const FROM_CALLERS = 'quorate.as.>';

/** Where the bus is, as its clients know it. */
export type BusAddress = Pick<Credentials, 'urls' | 'ca'>;

const loginOf = (secret: Secret, grant: Grant) => ({
  user: `${grant.role}.${grant.name}`,
  password: passwordOf(secret, grant),
});

export const serverLogin = (secret: Secret) => ({
  user: 'quorate-server',
  password: secret.derive('bus password', 'server').toString('hex'),
});

export function credentialsOf(secret: Secret, grant: Grant, { urls, ca }: BusAddress): Credentials {
  return { v: 1, urls, name: grant.name, role: grant.role, ...loginOf(secret, grant), ca };
}

/** What these ask for is held for one connection, so the bus says which. */
const HELD: string[] = [subjects.queries, '$JS.API.CONSUMER.CREATE.>'];

function limitsOf({ role }: Grant): object {
  const kind = role === 'host' ? 'host' : 'person';
  return { max_connections: LIMITS.connections[kind], max_subscriptions: LIMITS.subscriptions[kind] };
}

function importsOf({ role, name }: Grant): object[] {
  const hears = (subject: string) => ({ stream: { account: CONTROL_PLANE, subject } });
  const sends = (to: string) => ({
    service: {
      account: CONTROL_PLANE,
      subject: subjects.from(role, name, to.replace('$JS.API.', subjects.jetStream(''))),
    },
    to,
    ...(HELD.includes(to) && { share: true }),
  });
  // These are imported for those who may not use them too, who then get a refusal instead of silence.
  const asking = [
    subjects.commands,
    subjects.hostCommands,
    subjects.accessRequests,
    subjects.queries,
    subjects.snapshotRequests,
  ];
  // No account sends on a subject that it also hears: what it heard would go straight back out.
  if (role === 'host') {
    return [
      ...[...asking, subjects.events, subjects.fromAgent(name), '$JS.API.>'].map(sends),
      ...[subjects.toAgent(name), subjects.rollCall].map(hears),
    ];
  }
  const consumerCalls = ['CREATE', 'DURABLE', 'INFO', 'DELETE', 'LIST', 'NAMES'];
  const jetStream = ['INFO', 'STREAM.>', ...consumerCalls.map((call) => `CONSUMER.${call}.>`)];
  return [
    ...[...asking, subjects.checkUp('*'), ...jetStream.map((call) => `$JS.API.${call}`)].map(sends),
    { service: { account: CONTROL_PLANE, subject: PULL } },
    ...[subjects.events, subjects.refused('*')].map(hears),
  ];
}

/**
 * The `accounts` block of a nats-server's configuration. It holds every password. The system account has no user, and
 * tells the control plane of each connection that ends or is refused. `reachNodes` is for a cluster that serves Quorate alone: its
 * nodes are then also asked and reloaded through that account.
 */
export function accountsConfig(secret: Secret, grants: Grant[], { reachNodes = false } = {}): string {
  const systemName = reachNodes ? SYSTEM : DEFAULT_SYSTEM;
  const nodeServices = reachNodes ? [{ service: ASK, response_type: 'stream' }, { service: RELOAD }] : [];
  const system = { exports: [...nodeServices, { stream: DISCONNECTS }, { stream: REFUSALS }] };
  const ofSystem = (subject: string, to: string) =>
    reachNodes ? [{ service: { account: SYSTEM, subject }, to }] : [];
  const controlPlane = {
    jetstream: 'enabled',
    users: [serverLogin(secret)],
    imports: [
      ...ofSystem(ASK, ASK_NODES),
      ...ofSystem(RELOAD, reloadNode('*')),
      { stream: { account: systemName, subject: DISCONNECTS }, to: subjects.disconnected('*') },
      { stream: { account: systemName, subject: REFUSALS }, to: subjects.loginRefused('*') },
    ],
    exports: [
      // By default an answer is dropped after two minutes, and a gate may hold one for a day.
      { service: FROM_CALLERS, response_threshold: '25h' },
      { service: PULL, response_type: 'stream' },
      ...[subjects.events, subjects.refused('*'), subjects.toAgent('*'), subjects.rollCall].map((stream) => ({
        stream,
      })),
    ],
  };
  const line = (name: string, account: object) => `  ${JSON.stringify(name)}: ${JSON.stringify(account)}`;
  return [
    ...(reachNodes ? [`system_account: ${SYSTEM}`] : []),
    'accounts {',
    line(systemName, system),
    line(CONTROL_PLANE, controlPlane),
    ...grants
      .filter(({ revoked }) => !revoked)
      .map((grant) =>
        line(`${CONTROL_PLANE}_${grant.role}_${grant.name}`, {
          users: [loginOf(secret, grant)],
          limits: limitsOf(grant),
          imports: [...importsOf(grant), ...(grant.role === 'operator' ? ofSystem(ASK, ASK_NODES) : [])],
        }),
      ),
    '}',
    '',
  ].join('\n');
}
