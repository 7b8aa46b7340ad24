import type { Imports } from '../../../services/agent/ports.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { findOrigin } from '../../../shared/contracts/import.ts';
import { foundEtcd, foundTls } from '../../support/found-etcd.ts';
import { createDiskAccess, hostReason } from './disk.ts';
import type { SimHost } from './host.ts';
import type { Effect } from './old-supervisor.ts';
import type { Process } from './process.ts';

/** The agent is not the old etcd's parent, and so learns of its exit only by polling. */
const POLL_MS = 250;

/** Gives an imported member a link to the old etcd's folder. */
export function linkData({ old, volume, mounted }: SimHost, assignment: Assignment) {
  if (mounted && old?.folder && findOrigin(assignment) && !volume.has(assignment.member))
    volume.set(assignment.member, old.folder);
}

function describeOld(host: SimHost) {
  const { etcd, unit, digest } = host.old;
  const { node } = etcd;
  const found = foundEtcd(host.name, {
    clusterId: node.group.clusterId,
    members: node.known,
    leader: node.group.leader?.id,
    setup: { version: node.version, placement: { ...unit.placement, agent: host.agentId }, digest },
  });
  const serves = node.ready && node.group.inTouch(node);
  return { ...found, obstacles: serves ? [] : [hostReason(host, 'cluster-unhealthy')] };
}

/** Returns the `Imports` through which one agent process reaches its host's old supervisor. */
export function createImports(host: SimHost, process: Process): Imports {
  const { time, dice } = host.network;
  const { look, write } = createDiskAccess(host, process);
  const reason = (code: string) => hostReason(host, code);
  const lackOfRoot = () => (host.old.lacksRoot ? reason('root-needed') : undefined);

  async function perform(actor: Process, plan: () => Effect[]) {
    for (const effect of plan()) {
      const waitMs = await createDiskAccess(host, actor).write(effect);
      if (waitMs) await actor.pending<void>((resume) => time.after(waitMs, resume));
    }
  }

  /** The command that root runs takes one request at a time, and finishes it even if the agent dies. */
  function control(plan: () => Effect[]) {
    const { old } = host;
    if (!old.needsRoot) return perform(process, plan);
    const { root } = old;
    return process.pending<void>((resolve, reject) => {
      const hangUp = () => reject(new QuorateError(reason('root-needed')));
      if (!root?.alive) return hangUp();
      root.onDeath(hangUp);
      process.effect(() => {
        const turn = rootTurns.get(root) ?? Promise.resolve();
        rootTurns.set(root, turn.then(() => perform(root, plan)).then(resolve, reject));
      });
    });
  }

  return {
    survey: ({ cluster }, own) =>
      look(() => {
        const { old } = host;
        const node = old?.etcd?.node;
        const isTaken = own.some((it) => it.cluster === cluster && it.spec.imported);
        const isReadable = node && !node.frozen && !own.some((it) => it.identity?.memberId === node.id);
        return {
          found: isReadable ? [describeOld(host)] : [],
          problems: node?.frozen ? [reason('cluster-unhealthy')] : [],
          takenTls: isTaken ? foundTls(old?.unit.placement.tls) : undefined,
        };
      }),
    // As on a real host, whatever listens on the member's peer port is taken for the old etcd.
    findOld: () =>
      look(() => {
        const etcd = [host.old.etcd, ...host.old.successors].find((it) => it?.node);
        if (!etcd) return undefined;
        const exited = process.pending((resolve) =>
          etcd.onExit.push(() => time.after(dice.between(0, POLL_MS), () => resolve({}))),
        );
        return { ...etcd.handle, version: undefined, exited, stop: async () => undefined };
      }),
    async prepare(assignment) {
      const obstacle = await look(() => {
        if (!host.old.etcd?.node) return reason('old-etcd-down');
        return host.old.digest === findOrigin(assignment).digest ? lackOfRoot() : reason('config-changed');
      });
      return obstacle ?? write(() => void linkData(host, assignment));
    },
    checkControl: () => look(lackOfRoot),
    stopOld(assignment) {
      const { etcd, lacksRoot } = host.old;
      // The agent has made its choice at this point, so the judges see the stop now, as one of the agent's member.
      if (etcd && !lacksRoot && process.alive)
        for (const watcher of host.watchers) watcher.stopping?.(host, { ...etcd, assignment });
      return control(() => host.old.planStop());
    },
    startOld: () => control(() => host.old.planStart()),
    dismiss: () => write(() => host.old.root?.kill()),
  };
}

/** The last request that each run of root's command has been given. */
const rootTurns = new WeakMap<Process, Promise<void>>();
