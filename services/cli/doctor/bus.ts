import * as z from 'zod';
import { BusError } from '../../../shared/bus/bus.ts';
import type { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { jetStreamCode } from '../../../shared/bus/nats/errors.ts';
import { NO_SUCH_STREAM } from '../../../shared/bus/nats/log.ts';
import { askNodes } from '../../../shared/bus/nats/nodes.ts';
import type { Finding } from '../../../shared/contracts/doctor.ts';
import { errnoCode, hasCode, QuorateError, Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { ClusterView, HostView } from '../../../shared/contracts/views.ts';
import { heldNames } from '../../../shared/domain/access/holds.ts';
import { heldForNewer } from '../../../shared/domain/access/newer.ts';
import { accessHeld } from '../../../shared/reasons/access.ts';
import { count, entries } from '../../../shared/runtime/words.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import { examineNode, natsEndOfLifeNotes } from './end-of-life.ts';
import { examineReplicas, fsyncNotes } from './replicas.ts';

/** The status with which NATS answers if the server or the account has no JetStream. */
const JETSTREAM_OFF = '503';

interface Views {
  hosts: HostView[];
  clusters: ClusterView[];
}

const controlPlaneFinding = (
  name: string,
  summary: string,
  problems: Reason[] = [],
  notes: Reason[] = [],
): Finding => ({ area: 'control-plane', name, summary, problems, notes });

const silentFinding = (part: 'controller' | 'projector', consequence: string): Finding =>
  controlPlaneFinding(part, 'does not answer', [
    {
      code: `${part}-silent`,
      message: `no ${part} answers, so ${consequence}`,
      hint: 'Check that "quorate server" runs on this bus, and read its log. Running clusters do not depend on it.',
    },
  ]);

function explainLogError(error: BusError): Reason {
  if (errnoCode(error.cause) === JETSTREAM_OFF) {
    return {
      code: 'jetstream-off',
      message: 'JetStream is not enabled on this bus, so there is nowhere to keep the log',
      hint: 'Start nats-server with JetStream (-js), and enable it for this account.',
    };
  }
  if (jetStreamCode(error.cause) === NO_SUCH_STREAM) {
    return {
      code: 'log-missing',
      message: `this bus has no stream ${STREAM}`,
      hint: 'A controller creates it when it starts. If there were clusters, check that this is the right bus with the right store.',
    };
  }
  return {
    code: 'log-unavailable',
    message: `the stream ${STREAM} cannot be read (${error.message})`,
    hint: "Read nats-server's log, and check that its store has room. In a NATS cluster, most nodes must be up.",
  };
}

/** Returns the servers' storage faults, which a projector attaches to every list. */
async function fetchServerFaults(bus: NatsBus): Promise<Reason[]> {
  try {
    const query = { limit: 1, timeoutMs: 0 };
    const answer = await bus.request(subjects.queryHosts, query, TIMING.requestTimeoutMs);
    const list = parseBody(z.object({ warnings: z.array(Reason) }), answer, Infinity);
    return list.ok ? list.value.warnings : [];
  } catch (error) {
    // The projector's own finding reports that it does not answer.
    if (error instanceof BusError) return [];
    throw error;
  }
}

async function examineNats(bus: NatsBus): Promise<Finding[]> {
  const [replication, servers, nodes, faults] = await Promise.all([
    bus.log.replication().catch((error) => (error instanceof BusError ? error : Promise.reject(error))),
    // This fails only without a connection, which the log's finding reports.
    bus.serverInfos().catch(() => []),
    bus.clustered ? askNodes(bus) : [],
    fetchServerFaults(bus),
  ]);
  const versions = [...new Set(servers.map(({ version }) => version))];
  const summary = `nats-server ${versions.join(' and ') || 'of an unknown version'}`;
  const synced = nodes.filter(({ syncs }) => syncs).map(({ name }) => name);
  const fsync = synced.length > 0 ? `, with fsync on ${synced.join(', ')}` : '';
  const notes = [...fsyncNotes(servers, nodes), ...natsEndOfLifeNotes(versions)];
  const server = controlPlaneFinding('bus', `${summary}${fsync}`, [], notes);
  if (replication instanceof BusError)
    return [server, controlPlaneFinding('log', 'cannot be read', [...faults, explainLogError(replication)])];
  return [
    server,
    controlPlaneFinding('log', `stream ${STREAM} holds ${entries(replication.lastSeq)}`, faults),
    ...(bus.clustered ? [examineReplicas(replication, servers, nodes)] : []),
  ];
}

async function examineController(quorate: Quorate, signal: AbortSignal): Promise<Finding> {
  try {
    // A dry run makes the controller read the log without appending. It names a host, because refusals of commands on
    // clusters are broadcast.
    await quorate.sendToHost('doctor', 'undrain', { dryRun: true }, { signal });
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof QuorateError) || error.code === 'forbidden') throw error;
    if (error.code === 'unreachable')
      return silentFinding('controller', 'no command is taken and nothing is repaired');
    if (error.code !== 'unknown-host')
      return controlPlaneFinding('controller', 'refuses commands', [error.toJSON()]);
  }
  return controlPlaneFinding('controller', 'answers');
}

async function fetchViews(quorate: Quorate, signal: AbortSignal): Promise<Views | undefined> {
  try {
    const [hosts, clusters] = await Promise.all([quorate.hosts({ signal }), quorate.clusters({ signal })]);
    return { hosts, clusters };
  } catch (error) {
    if (hasCode(error, 'unreachable')) return undefined;
    throw error;
  }
}

/** Examines each part of the control plane. Also returns the views, if a projector answers. */
export async function examineBus(
  bus: NatsBus,
  quorate: Quorate,
  signal: AbortSignal,
): Promise<{ findings: Finding[]; views: Views | undefined }> {
  const [controller, views, access] = await Promise.all([
    examineController(quorate, signal),
    fetchViews(quorate, signal),
    examineAccess(quorate, signal),
  ]);
  // NATS is examined last, so that this client has had time to leave a node that is cut off.
  const nats = await examineNats(bus);
  const noHosts: Reason = {
    code: 'no-hosts',
    message: 'no host has registered',
    hint: 'Make a token with "quorate access token", and on each host run: quorate agent --join TOKEN --dir DIR',
  };
  const projector = views
    ? controlPlaneFinding('projector', 'answers', [], views.hosts.length === 0 ? [noHosts] : [])
    : silentFinding('projector', 'hosts and clusters could not be checked');
  const node = examineNode(process.versions.node, views?.hosts ?? [], Date.now());
  return { findings: [...nats, controller, projector, ...access, node], views };
}

/** Returns a finding only if access is held for some names, which explains why their agents are silent. */
async function examineAccess(quorate: Quorate, signal: AbortSignal): Promise<Finding[]> {
  const grants = await quorate.access.list({ signal }).catch((error) => {
    // An open bus has no grants, and other findings report a server that does not answer.
    if (!(error instanceof QuorateError) || signal.aborted) throw error;
    return [];
  });
  const held = heldNames(grants);
  const newer = heldForNewer(grants);
  const problems = [...(held.length > 0 ? [accessHeld(held)] : []), ...(newer ? [newer] : [])];
  if (problems.length === 0) return [];
  const summary = `${count(grants.filter((grant) => grant.held).length, 'name')} held`;
  return [controlPlaneFinding('access', summary, problems)];
}
