import { BusError } from '../../../shared/bus/bus.ts';
import type { NatsBus } from '../../../shared/bus/nats-bus.ts';
import { jetStreamCodeOf } from '../../../shared/bus/nats-errors.ts';
import type { Finding } from '../../../shared/contracts/doctor.ts';
import { errnoOf, hasCode, QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { STREAM } from '../../../shared/contracts/subjects.ts';
import type { ClusterView, HostView } from '../../../shared/contracts/views.ts';
import { count } from '../../../shared/domain/words.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';

/** The status of an answer from a server, or an account, without JetStream. */
const JETSTREAM_OFF = '503';
const NO_SUCH_STREAM = 10059;

interface Views {
  hosts: HostView[];
  clusters: ClusterView[];
}

const finding = (name: string, summary: string, problems: Reason[] = [], notes: Reason[] = []): Finding => ({
  area: 'bus',
  name,
  summary,
  problems,
  notes,
});

const silent = (part: 'controller' | 'projector', consequence: string): Finding =>
  finding(part, 'does not answer', [
    {
      code: `${part}-silent`,
      message: `no ${part} answers, so ${consequence}`,
      hint: 'Check that "quorate server" runs on this bus, and read its log. Running clusters do not depend on it.',
    },
  ]);

/** A client cannot read a server's `sync_interval`, so only a version that lacks the setting can be told. */
function examineServer({ serverVersion = 'of an unknown version' }: NatsBus): Finding {
  const note = {
    code: 'bus-no-fsync',
    message: `nats-server ${serverVersion} acknowledges events before they are on disk, so a power cut can lose the last minutes of the log`,
    hint: 'Use 2.10.23 or later with "sync_interval: always", which "quorate server" sets by itself.',
  };
  return finding('bus', `nats-server ${serverVersion}`, [], /^2\.\d\./.test(serverVersion) ? [note] : []);
}

function faultOfLog(error: BusError): Reason {
  if (errnoOf(error.cause) === JETSTREAM_OFF) {
    return {
      code: 'jetstream-off',
      message: 'JetStream is not enabled on this bus, so there is nowhere to keep the log',
      hint: 'Start nats-server with JetStream (-js), and enable it for this account.',
    };
  }
  if (jetStreamCodeOf(error.cause) === NO_SUCH_STREAM) {
    return {
      code: 'log-missing',
      message: `this bus has no stream ${STREAM}`,
      hint: 'A controller creates it when it starts. If there were clusters, check that this is the right bus with the right store.',
    };
  }
  return {
    code: 'log-unavailable',
    message: `the stream ${STREAM} cannot be read (${error.message})`,
    hint: "Read nats-server's log, and check that its store has room.",
  };
}

async function examineLog(bus: NatsBus): Promise<Finding> {
  try {
    return finding('log', `stream ${STREAM} holds ${count(await bus.log.lastSeq(), 'message')}`);
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    return finding('log', 'cannot be read', [faultOfLog(error)]);
  }
}

async function examineController(quorate: Quorate, signal: AbortSignal): Promise<Finding> {
  try {
    // A dry run makes it read the log, and appends nothing. Unlike a cluster's, a host's refusal is not broadcast.
    await quorate.sendToHost('doctor', 'undrain', { dryRun: true }, { signal });
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof QuorateError) || error.code === 'forbidden') throw error;
    if (error.code === 'unreachable')
      return silent('controller', 'no command is taken and nothing is repaired');
    if (error.code !== 'unknown-host') return finding('controller', 'refuses commands', [error.toJSON()]);
  }
  return finding('controller', 'answers');
}

async function viewsOf(quorate: Quorate, signal: AbortSignal): Promise<Views | undefined> {
  try {
    const [hosts, clusters] = await Promise.all([quorate.hosts({ signal }), quorate.clusters({ signal })]);
    return { hosts, clusters };
  } catch (error) {
    if (hasCode(error, 'unreachable')) return undefined;
    throw error;
  }
}

/** Looks at each part of the control plane. The views come with it if a projector answers. */
export async function examineBus(
  bus: NatsBus,
  quorate: Quorate,
  signal: AbortSignal,
): Promise<{ findings: Finding[]; views: Views | undefined }> {
  const [log, controller, views] = await Promise.all([
    examineLog(bus),
    examineController(quorate, signal),
    viewsOf(quorate, signal),
  ]);
  const noHosts = {
    code: 'no-hosts',
    message: 'no host has registered',
    hint: 'On each, run: quorate agent --credentials FILE --dir DIR',
  };
  const projector = views
    ? finding('projector', 'answers', [], views.hosts.length === 0 ? [noHosts] : [])
    : silent('projector', 'hosts and clusters could not be checked');
  return { findings: [examineServer(bus), log, controller, projector], views };
}
