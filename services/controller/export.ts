import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import type { Handover } from '../../shared/contracts/handover.ts';
import { inheritedNames, isImporting } from '../../shared/contracts/import.ts';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { unknownCluster } from '../../shared/domain/engine/unknown-names.ts';
import { checkHalt } from '../../shared/domain/health/halt.ts';
import type { PlannerInput } from '../../shared/domain/model/planner-input.ts';
import { type Cluster, type Member, wantedHosts } from '../../shared/domain/model/state.ts';
import { checkSecret } from '../../shared/operations/certificates/signing.ts';
import { clusterObserved } from '../../shared/operations/import/reasons.ts';
import type { ClusterCommand } from '../../shared/operations/index.ts';
import { rotationRunning } from '../../shared/operations/rotate-ca/reasons.ts';
import type { Signer } from '../../shared/pki/signer.ts';
import { are } from '../../shared/runtime/words.ts';
import { describeMemberTrust } from './certificates.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { type Reply, recordAtOnce } from './settle.ts';

/** Returns why a cluster cannot be exported, if anything. Files written while it changes would soon be out of date. */
export function checkExport(cluster: Cluster, context: DecisionContext): Reason | undefined {
  const { name, open, spec } = cluster;
  if (isImporting(spec)) return clusterObserved(name, wantedHosts(cluster), 'export');
  const objection = spec.pki && checkSecret(name, spec.pki, context);
  if (objection) return objection;
  const [operation] = open;
  if (!operation)
    return spec.pki?.rotation || spec.pki?.tlsSwitch
      ? rotationRunning(name)
      : checkHalt(cluster, context.input);
  return {
    code: 'still-changing',
    message: `${name} is in the middle of an operation (${operation.kind} ${operation.id})`,
    hint: `Let it end, or call it off. To wait for that: quorate wait ${name} --for settled`,
  };
}

function findInstallation({ host, incarnation }: Member, input: PlannerInput) {
  const agentStatus = input.host(host);
  if (agentStatus.presence !== 'online') return undefined;
  return agentStatus.report.members.find(({ member }) => member === incarnation)?.installation;
}

function collectInstallations(cluster: Cluster, input: PlannerInput): ({ ok: true } & Handover) | Refusal {
  const members = cluster.members.flatMap((member) => {
    const installation = findInstallation(member, input);
    const names = cluster.spec.imported && inheritedNames(cluster.spec, member.host);
    return installation ? { host: member.host, ...installation, names } : [];
  });
  const missing = cluster.members.filter((it) => !findInstallation(it, input)).map(({ host }) => host);
  if (missing.length === 0) return { ok: true, members };
  const silent = missing.filter((host) => input.host(host).presence !== 'online');
  return refuse(
    silent.length > 0
      ? {
          code: 'agent-silent',
          host: silent[0],
          message: `${are(silent, 'silent')}, and only a host's own agent knows how its member of ${cluster.name} is run`,
          hint: `Start the agent. If the host is gone for good: quorate remove ${cluster.name} ${silent.join(' ')}`,
        }
      : {
          code: 'not-installed',
          host: missing[0],
          message: `${are(missing, 'unable')} to say how etcd is started for ${cluster.name}`,
          hint: `See why, and mend or remove the member: quorate status ${cluster.name}`,
        },
  );
}

async function revealAuthorities(
  { name, spec: { pki } }: Cluster,
  signer: Signer,
): Promise<Handover['authorities']> {
  if (!pki) return undefined;
  const { peerCas, clientCas, revocationList } = await describeMemberTrust(signer, name, pki);
  return {
    peer: await signer.reveal(name, { kind: 'peer', of: pki }),
    client: await signer.reveal(name, { kind: 'client', of: pki }),
    clientTrust: clientCas,
    peerTrust: peerCas,
    revocationList,
  };
}

/**
 * Answers with everything needed to run a cluster without Quorate. The CAs' private keys are given out only after the
 * log records who took them, so a dry run omits them.
 */
export async function attemptExport(
  writer: DecisionWriter,
  { target, body }: Extract<ClusterCommand, { verb: 'export' }>,
  by: string,
): Promise<Reply | 'conflict'> {
  const { state, signer } = writer;

  const hosts = state.fleet.clusters.get(target)?.members.map(({ host }) => host) ?? [];
  const context = writer.context(await state.probe(target, hosts));
  const cluster = context.input.fleet.clusters.get(target);
  if (cluster?.released) {
    return refuse({
      code: 'cluster-released',
      message: `${target} has been released, and Quorate no longer knows how it runs`,
      hint: 'Its files are in the folder that "quorate release" was given.',
    });
  }
  if (!cluster || cluster.destroyed) return unknownCluster(target, state.input());
  const objection = checkExport(cluster, context);
  if (objection) return refuse(objection);
  const found = collectInstallations(cluster, context.input);
  if (!found.ok) return found;
  const { members } = found;
  const change = { cluster, events: [{ type: 'cluster.exported' as const }] };
  const reply = await recordAtOnce(writer, change, { by, dryRun: body.dryRun }, context);
  if (reply === 'conflict') return reply;
  if (body.dryRun) return { ...reply, handover: { members } };
  return { ...reply, handover: { members, authorities: await revealAuthorities(cluster, signer) } };
}
