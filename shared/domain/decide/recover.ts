import type { Body } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { TIMING } from '../../contracts/timing.ts';
import { type Assessment, assess, type Seen } from '../assess.ts';
import { mismatchesOf } from '../integrity.ts';
import { redialSpreadMs } from '../pace.ts';
import { type Cluster, isWanted, majorityOf, refOf } from '../state.ts';
import { list } from '../words.ts';
import { type Context, notFormed, type Request, wrongIncarnation } from './request.ts';
import { follow, REWIND_WARNING, silentHosts, successorOn } from './restore.ts';
import { orderSnapshot } from './snapshot.ts';

/** A read that fails during an election is no lost quorum, so a majority that was in touch moments ago counts too. */
function objectionByQuorum({ cluster: { name }, members }: Assessment): Reason | undefined {
  const voters = members.filter(({ role }) => role === 'voter');
  const serving = voters.filter(({ own }) => own?.quorum).map(({ host }) => host);
  const electing =
    voters.filter(({ health }) => health === 'up').length >= majorityOf(voters.length) &&
    voters.some(({ own }) => (own?.contactAgeMs ?? Infinity) < TIMING.electionGraceMs);
  if (serving.length === 0 && !electing) return undefined;
  return {
    code: 'has-quorum',
    message:
      serving.length > 0
        ? `${name} has a quorum: a read through ${list(serving)} has just succeeded`
        : `a majority of ${name} runs and had a quorum moments ago, so this may be only an election`,
    hint: `A recovery could only lose data. Replace a dead member with "quorate replace", or go back to a snapshot with "quorate restore".`,
  };
}

/** In a large fleet, agents take turns to come back after an outage. One that is still to come may hold more, or a quorum. */
function objectionByAbsence({ cluster, members, world }: Assessment): Reason | undefined {
  const spreadMs = redialSpreadMs(world.fleet);
  const awaited = members.filter(({ role, presence }) => role === 'voter' && presence === 'unheard');
  if (spreadMs === 0 || awaited.length === 0) return undefined;
  return {
    code: 'agents-returning',
    message: `agents are still returning to the bus, and those of ${list(awaited.map(({ host }) => host))} may yet bring newer data of ${cluster.name}`,
    hint: `Nothing was changed. Try again in ${Math.ceil((spreadMs + TIMING.silenceMs) / 1000)} s.`,
  };
}

type Survivor = Seen & { at: { term: number; index: number } };

/** Raft's own order: the later term wins, and then the longer log. */
const byProgress = (a: Survivor, b: Survivor): number => b.at.term - a.at.term || b.at.index - a.at.index;

const describe = ({ host, at }: Survivor): string => `${host} (term ${at.term}, entry ${at.index})`;

function lossesOf(chosen: Survivor, survivors: Survivor[], { cluster, members }: Assessment): Reason {
  const unseen = members.filter(
    ({ role, incarnation }) => role === 'voter' && !survivors.some((it) => it.incarnation === incarnation),
  );
  const ahead = survivors.filter((other) => byProgress(other, chosen) < 0);
  const holders = [...ahead.map(describe), ...unseen.map(({ host }) => host)];
  return {
    code: 'writes-may-be-lost',
    host: chosen.host,
    message: `${cluster.name} is rebuilt from ${describe(chosen)}${holders.length > 0 ? `: any write that only ${list(holders)} had received is lost, even if it was acknowledged` : ''}`,
    hint: 'Writes that reached it but were never acknowledged are kept. The old data is set aside, not deleted.',
  };
}

/** Its `context` holds fresh answers to a probe, so the hosts that are online in it are those that are there now. */
export function recover(cluster: Cluster, body: Body<'recover'>, context: Context): Request | Refusal {
  const { name, successor } = cluster;
  if (body.confirm !== cluster.incarnation) return wrongIncarnation(cluster, body.confirm);
  if (!cluster.bootstrap) return refuse(notFormed(name));
  const running = cluster.members.find(({ incarnation }) => incarnation === successor?.survivor);
  const isRepeat = successor && running && (body.from ?? running.host) === running.host;
  const followed = isRepeat && follow(successor, body.acceptRewind, context.world);
  if (followed) return followed;

  const assessment = assess(cluster, context.world);
  const objection = objectionByQuorum(assessment) ?? objectionByAbsence(assessment);
  if (objection) return refuse(objection);
  const { members } = assessment;
  // A recovery stops its survivor, which must not be running on deleted files. Wrong data is taken only if asked for.
  const wrong = mismatchesOf(assessment).flatMap(({ member, majority }) =>
    majority.length > 0 ? member.host : [],
  );
  const survivors = members
    .filter(({ host }) => host === body.from || !wrong.includes(host))
    .flatMap((member): Survivor[] =>
      member.own?.position && member.hasStarted && !member.own.deletedFiles
        ? [{ ...member, at: member.own.position }]
        : [],
    )
    .sort(byProgress);
  const chosen = survivors.find(({ host }) => host === (body.from ?? host));
  if (!chosen) {
    return refuse({
      code: 'no-survivor',
      host: body.from,
      message: body.from
        ? `${body.from} does not answer with data of ${name} (those that do: ${list(survivors.map(describe)) || 'none'})`
        : `no host answers with data of ${name}`,
      hint: `Bring a host with its data back, or use a snapshot: quorate restore ${name} --snapshot ID --hosts …`,
    });
  }

  // A host that cannot run a member would count towards the new quorum and add nothing to it.
  const isFit = ({ host, own }: Seen) =>
    own !== undefined &&
    !context.world.fleet.hosts.get(host)?.drained &&
    (own.stage !== 'blocked' || /^data-(lost|damaged)$/.test(own.reason?.code ?? ''));
  const fit = members.filter((member) => isWanted(member) && member.role === 'voter' && isFit(member));
  const hosts = fit.length > 0 ? fit.map(({ host }) => host) : [chosen.host];
  const requested = successorOn(hosts, cluster, body.acceptRewind, context);
  if ('error' in requested) return requested;
  const silent = new Set(members.filter(({ presence }) => presence !== 'online').map(({ host }) => host));
  return {
    ok: true,
    events: [
      { ...requested, survivor: chosen.incarnation },
      orderSnapshot('recover', context, refOf(chosen)),
    ],
    goals: [{ until: 'restored', task: requested.incarnation }],
    warnings: [
      lossesOf(chosen, survivors, assessment),
      ...silentHosts(cluster, [...silent]),
      ...(requested.rewinds ? [REWIND_WARNING] : []),
    ],
  };
}
