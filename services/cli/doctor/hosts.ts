import * as z from 'zod';
import { type Bus, BusError } from '../../../shared/bus/bus.ts';
import { ALL_CAPABILITIES, FIRST_RELEASE } from '../../../shared/contracts/capabilities.ts';
import { CheckUp, type CheckUpRequest, type Finding } from '../../../shared/contracts/doctor.ts';
import { Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { HostView } from '../../../shared/contracts/views.ts';
import { checkAgents } from '../../../shared/domain/engine/capabilities.ts';
import { installToolHint } from '../../../shared/etcd/choose-version.ts';
import { toolSuits } from '../../../shared/etcd/releases.ts';
import { agentSilent } from '../../../shared/reasons/hosts.ts';
import { list } from '../../../shared/runtime/words.ts';
import { distinctReasons, examineEach } from './findings.ts';

async function requestHostChecks({ name, address, ports }: HostView, bus: Bus): Promise<Reason[]> {
  const unanswered = (why: string): Reason => ({
    code: 'check-up-unanswered',
    host: name,
    message: `the agent on ${name} did not run its host checks (${why})`,
    hint: `It may just have stopped, or hang on a disk. On ${name}, read its log and run: quorate agent status --dir DIR`,
  });
  try {
    const request: CheckUpRequest = { of: { address, ports } };
    const text = await bus.request(subjects.checkUp(name), request, TIMING.checkUpMs);
    // On a secured bus the server relays the request, and replies with an error if the agent does not answer.
    const relayed = parseBody(z.object({ error: Reason }), text, Infinity);
    if (relayed.ok) return [unanswered(relayed.value.error.message)];
    const answer = parseBody(CheckUp, text, Infinity);
    return answer.ok
      ? answer.value.problems
      : [unanswered(`its answer cannot be read: ${answer.error.message}`)];
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    return [unanswered(error.message)];
  }
}

/** Notes the etcd versions that a host cannot restore, so that an operator learns of them before an outage. */
export function restoreToolNotes({ name, etcdVersions, restoreTools }: HostView): Reason[] {
  if (!restoreTools) return [];
  return etcdVersions
    .filter((etcd) => !restoreTools.some(({ version }) => toolSuits(version, etcd)))
    .map(
      (etcd): Reason => ({
        code: 'restore-tool-missing',
        host: name,
        message: `${name} has no tool that restores a snapshot for etcd ${etcd}, so no cluster on that version can be restored or recovered there`,
        hint: installToolHint(etcd),
      }),
    );
}

async function examineHost(view: HostView, bus: Bus): Promise<Finding> {
  const { name, online, address, drained, agentVersion, etcdVersions, clusters, warnings } = view;
  const capabilities = view.capabilities ?? [];
  // These warnings already explain why a host is offline: its agent waits for its folder, or its access is held.
  const explained = warnings.some(({ code }) =>
    ['volume-missing', 'access-held', 'access-newer'].includes(code),
  );
  const silence = explained ? [] : [agentSilent(name, '')];
  const facts = [
    online ? `online at ${address}` : `offline, last at ${address}`,
    online && `Quorate ${agentVersion ?? FIRST_RELEASE}`,
    etcdVersions.length > 0 && `etcd ${list(etcdVersions)}`,
    clusters.length > 0 ? `in ${list(clusters)}` : 'in no cluster',
    capabilities.length > 0 && `with the capabilities ${list(capabilities)}`,
  ];
  const drainNote: Reason = {
    code: 'host-drained',
    host: name,
    message: `${name} is drained`,
    hint: `To bring it back: quorate undrain ${name}`,
  };
  const outdated = online && checkAgents(ALL_CAPABILITIES, [{ ...view, host: name }]);
  return {
    area: 'host',
    name,
    summary: facts.filter(Boolean).join(', '),
    problems: distinctReasons([...(online ? await requestHostChecks(view, bus) : silence), ...warnings]),
    notes: [...(drained ? [drainNote] : []), ...(outdated ? [outdated] : []), ...restoreToolNotes(view)],
  };
}

/** Combines each host's view with a fresh run of its host checks. */
export const examineHosts = (views: HostView[], bus: Bus, signal: AbortSignal): Promise<Finding[]> =>
  examineEach(views, (view) => examineHost(view, bus), signal);
