import type { Pki } from '../../contracts/pki.ts';
import { isInstalled, needsReload } from '../model/pki.ts';
import type { Assessment, ObservedMember, Reloads } from './assessment.ts';

/** Whether a member's etcd runs without what the cluster's `Pki` now asks of it. */
export function awaitsReload({ own, placement }: ObservedMember, pki: Pki): boolean {
  if (!own?.process) return false;
  return (
    needsReload(pki, own.tls) || (pki.tlsSwitch?.phase === 'listen' && !placement?.tls && !own.process.tls)
  );
}

/** With `assumeInstalled`, as in a dry run, a member is due even before its agent has fetched the new files. */
export function findReloads({ cluster, members, input }: Assessment, assumeInstalled = false): Reloads {
  const { spec, step, open } = cluster;
  const { pki } = spec;
  // A founder derives its ids from its peer URL at its first start, so its scheme must not change before that.
  const mayRestart = ({ placement, hasStarted }: ObservedMember) => placement?.tls === true || hasStarted;
  const isDue = (member: ObservedMember) =>
    pki !== undefined &&
    member.role === 'voter' &&
    !member.drain &&
    mayRestart(member) &&
    awaitsReload(member, pki) &&
    (assumeInstalled || isInstalled(pki, member.own?.tls));
  const allowedByCommand = open.some(({ goals }) =>
    goals.some((it) => it.until === 'certified' && it.allowDowntime),
  );
  return {
    due: members.filter(isDue).map(({ incarnation }) => incarnation),
    open: pki && step && 'listenWithTls' in step.action ? step.action : undefined,
    listenWithTls: pki?.tlsSwitch?.phase === 'listen',
    allowDowntime: allowedByCommand || Boolean(pki?.rotation?.allowDowntime || pki?.tlsSwitch?.allowDowntime),
    revokedHosts: members.map(({ host }) => host).filter((host) => input.fleet.files.isRevoked(host)),
  };
}
