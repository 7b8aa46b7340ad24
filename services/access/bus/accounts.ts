import { roleToken } from '../../../shared/bus/nats/callers.ts';
import { ASK_NODES, reloadNode } from '../../../shared/bus/nats/nodes.ts';
import type { Credentials, Grant } from '../../../shared/contracts/access.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { mayConsume } from '../../../shared/domain/access/authorize.ts';
import { isConfined } from '../../../shared/domain/access/scope.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { TRAFFIC_SUBJECTS } from '../consumers/names.ts';
import { derivePassword } from '../passwords.ts';
import type { BusSecrets } from '../secret/store.ts';

// Permissions do not keep the users of one account apart, because a user can choose a reply subject that makes a
// responder publish where the user may not. So each user has an account of its own, in which a reply can reach only
// what that account imports.

const CONTROL_PLANE = 'QUORATE';
const SYSTEM = 'QUORATE_SYSTEM';
const NEW_SERVERS = 'QUORATE_NEW_SERVERS';
/**
 * A nats-server has this system account unless it is given another. Naming it in the configuration needs no restart.
 */
const DEFAULT_SYSTEM = '$SYS';
const DISCONNECTS = '$SYS.ACCOUNT.*.DISCONNECT';
const REFUSALS = '$SYS.SERVER.*.CLIENT.AUTH.ERR';
const [JETSTREAM_STATUS, RELOAD] = ['$SYS.REQ.SERVER.PING.JSZ', '$SYS.REQ.SERVER.*.RELOAD'];
const FROM_CALLERS = 'quorate.as.>';
const TO_CALLERS = 'quorate.to.>';
const INBOXES = '_INBOX.>';
const BROADCASTS = [subjects.events, subjects.refused('*')];

/** Clients need these to reach the bus and to trust it. */
export type BusAddress = Pick<Credentials, 'urls' | 'ca'>;

/** A user has only one password, so the passwords from two secrets can work at once only under two user names. */
const userSuffix = ({ id, ancestors }: Secret): string => (ancestors.length > 0 ? `.${id}` : '');

export const deriveLogin = (secret: Secret, grant: Grant) => ({
  user: `${grant.role}.${grant.name}${userSuffix(secret)}`,
  password: derivePassword(secret, grant),
});

export const serverLogin = (secret: Secret) => ({
  user: `quorate-server${userSuffix(secret)}`,
  password: secret.derive('bus password', 'server').toString('hex'),
});

/** With this login a new server can only show its token's ticket to a server that runs. */
export const newServerLogin = (secret: Secret) => ({
  user: 'quorate-new-server',
  password: secret.derive('bus password', 'new server').toString('hex'),
});

/** Whether a server's credentials come from this secret, or from one that it has replaced. */
export function isServerLoginOf(secret: Secret, { user = '', password }: Credentials): boolean {
  const [, id = secret.ancestors[0] ?? ''] = user.split('.');
  return serverLogin(secret).password === password || secret.ancestors.includes(id);
}

export function buildCredentials(secret: Secret, grant: Grant, { urls, ca }: BusAddress): Credentials {
  return { v: 1, urls, name: grant.name, role: grant.role, ...deriveLogin(secret, grant), ca };
}

/**
 * The server holds resources for these requests on behalf of one connection, so the bus tells it which connection sent
 * them.
 */
const PER_CONNECTION: string[] = [subjects.queries, '$JS.API.CONSUMER.CREATE.>'];

function buildLimits({ role }: Grant): object {
  const kind = role === 'host' ? 'host' : 'person';
  return { max_connections: LIMITS.connections[kind], max_subscriptions: LIMITS.subscriptions[kind] };
}

function buildImports(grant: Grant): object[] {
  const { role, name } = grant;
  const importStream = (subject: string) => ({ stream: { account: CONTROL_PLANE, subject } });
  const importService = (to: string) => ({
    service: {
      account: CONTROL_PLANE,
      subject: subjects.from(roleToken(grant), name, to.replace('$JS.API.', subjects.jetStream(''))),
    },
    to,
    ...(PER_CONNECTION.includes(to) && { share: true }),
  });
  if (role === 'token') return [subjects.accessRequests, '$JS.API.>'].map(importService);
  // Every other role imports these subjects, so that a caller who may not use one gets a refusal instead of silence.
  const requestSubjects = [
    subjects.commands,
    subjects.hostCommands,
    subjects.accessRequests,
    subjects.secretRequests,
    subjects.queries,
    subjects.snapshotRequests,
  ];
  // No account may send on a subject that it also receives, because each message that it received would be sent out
  // again.
  if (role === 'host') {
    return [
      ...[...requestSubjects, subjects.events, subjects.fromAgent(name), '$JS.API.>'].map(importService),
      ...[subjects.toAgent(name), subjects.rollCall].map(importStream),
    ];
  }
  // Hosts do without these, because each import of each host slows every reload.
  const forPeople = [
    ...requestSubjects,
    subjects.checkUp('*'),
    subjects.logRequests,
    subjects.setAsideRequests,
  ];
  // A confined caller has no way to the stream but the gateway and the relay.
  if (isConfined(grant)) {
    const importRelayed = (to: string) => ({ ...importStream(subjects.to(name, to)), to });
    return [
      ...[...forPeople, '$JS.API.>'].map(importService),
      ...(role === 'app' ? [] : BROADCASTS.map(importRelayed)),
    ];
  }
  const consumerCalls = ['CREATE', 'DURABLE', 'INFO', 'DELETE', 'LIST', 'NAMES'];
  const jetStream = ['INFO', 'STREAM.>', ...consumerCalls.map((call) => `CONSUMER.${call}.>`)];
  return [
    ...[...forPeople, ...jetStream.map((call) => `$JS.API.${call}`)].map(importService),
    { ...importStream(subjects.toInbox(name, INBOXES)), to: INBOXES },
    ...BROADCASTS.map(importStream),
  ];
}

const accountName = ({ role, name }: Grant): string => `${CONTROL_PLANE}_${role}_${name}`;

/**
 * Returns the control plane's imports of a reader's pulls and acknowledgements. They are streams, since those keep the
 * reply subject, which the gateway passes on to JetStream. A service's reply subject cannot be passed on.
 */
const importTraffic = (grant: Grant): object[] =>
  TRAFFIC_SUBJECTS.map((subject) => ({
    stream: { account: accountName(grant), subject },
    to: subjects.from(roleToken(grant), grant.name, subjects.consumerTraffic('')) + subject,
  }));

/** An account that imports no `$JS.API.>` would be given JetStream's own, so this one's leads to nobody. */
const newServersAccount = (secret: Secret) => ({
  users: [newServerLogin(secret)],
  limits: { max_connections: LIMITS.connections.host, max_subscriptions: LIMITS.subscriptions.host },
  imports: [
    { service: { account: CONTROL_PLANE, subject: subjects.amongServers('join') } },
    {
      service: { account: CONTROL_PLANE, subject: subjects.from('none', 'none', subjects.jetStream('>')) },
      to: '$JS.API.>',
    },
  ],
});

/**
 * Renders the `accounts` block of a nats-server's configuration, which holds every password. The system account has no
 * user, and tells the control plane of each connection that ends or is refused. Set `reachNodes` for a NATS cluster
 * that serves only Quorate: its nodes are then also queried and reloaded through the system account, and new
 * servers can join.
 */
export function accountsConfig(secrets: BusSecrets, grants: Grant[], { reachNodes = false } = {}): string {
  const systemName = reachNodes ? SYSTEM : DEFAULT_SYSTEM;
  const nodeServices = reachNodes
    ? [{ service: JETSTREAM_STATUS, response_type: 'stream' }, { service: RELOAD }]
    : [];
  const system = { exports: [...nodeServices, { stream: DISCONNECTS }, { stream: REFUSALS }] };
  const importFromSystem = (subject: string, to: string) =>
    reachNodes ? [{ service: { account: SYSTEM, subject }, to }] : [];
  const current = grants.filter(({ revoked }) => !revoked);
  const controlPlane = {
    jetstream: 'enabled',
    users: secrets.servers.map(serverLogin),
    imports: [
      ...importFromSystem(JETSTREAM_STATUS, ASK_NODES),
      ...importFromSystem(RELOAD, reloadNode('*')),
      { stream: { account: systemName, subject: DISCONNECTS }, to: subjects.disconnected('*') },
      { stream: { account: systemName, subject: REFUSALS }, to: subjects.loginRefused('*') },
      ...current.filter(mayConsume).flatMap(importTraffic),
    ],
    exports: [
      // By default an answer is dropped after two minutes, and a gate may hold one for a day.
      { service: FROM_CALLERS, response_threshold: '25h' },
      ...(reachNodes ? [{ service: subjects.amongServers('join') }] : []),
      ...[...BROADCASTS, TO_CALLERS, subjects.toAgent('*'), subjects.rollCall].map((stream) => ({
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
    ...(reachNodes ? [line(NEW_SERVERS, newServersAccount(secrets.active))] : []),
    ...current.map((grant) =>
      line(accountName(grant), {
        users: [secrets.active, secrets.retiringFor(grant)].flatMap((secret) =>
          secret ? deriveLogin(secret, grant) : [],
        ),
        limits: buildLimits(grant),
        ...(mayConsume(grant) && { exports: TRAFFIC_SUBJECTS.map((stream) => ({ stream })) }),
        imports: [
          ...buildImports(grant),
          ...(grant.role === 'operator' && !isConfined(grant)
            ? importFromSystem(JETSTREAM_STATUS, ASK_NODES)
            : []),
        ],
      }),
    ),
    '}',
    '',
  ].join('\n');
}
