import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { isUnanimous } from '../../../shared/domain/health/integrity.ts';
import type { Attempt, OwnMember } from '../../../shared/execution/context.ts';
import type { HashChecker } from '../health/hash-checker.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { MemberCertificateManager } from '../member/certificates.ts';
import type { Launcher } from '../member/launcher.ts';
import type { MemberStore } from '../member/store.ts';
import type { Supervisor } from '../member/supervisor.ts';
import { memberRemoved } from '../member-removed.ts';
import type { Machine } from '../ports.ts';

interface MemberParts {
  supervisor: Supervisor;
  monitor: HealthMonitor;
  hashChecker: HashChecker;
  certificates: MemberCertificateManager;
  machine: Machine;
  store: MemberStore;
}

async function stopDuring(
  remove: () => Promise<Attempt>,
  launcher: Launcher,
  store: MemberStore,
): Promise<Attempt> {
  const stopping = launcher.stop(TIMING.stopGraceMs);
  let result: Attempt | undefined;
  try {
    result = await remove();
    return result;
  } finally {
    // Only watches are left by now, and their clients move to another member once this one is gone.
    await Promise.all([stopping, launcher.process?.stop(0)]);
    if (result?.state === 'done')
      await store.update({ stage: 'stopped', reason: memberRemoved(store.record.assignment.host) });
    else await store.announce('stopped');
  }
}

/** Gives one attempt at a step access to the agent's own member. */
export function ownMember(
  { supervisor, monitor, hashChecker, certificates, machine, store }: MemberParts,
  assignment: JoinedAssignment,
  signal: AbortSignal,
): OwnMember {
  const { launcher, takeover } = supervisor;
  return {
    endpoint: () => monitor.statusProber?.endpoint,
    process() {
      const { process } = launcher;
      return (
        process && {
          version: () => process.version ?? monitor.statusProber?.status?.version ?? '',
          restart: (stillSafe) => supervisor.interrupt(process, stillSafe),
          stopDuring: (remove, stillSafe) =>
            supervisor.exclusively(async () =>
              launcher.process === process && supervisor.assignment.intent === 'run' && stillSafe()
                ? stopDuring(remove, launcher, store)
                : { state: 'again' },
            ),
        }
      );
    },
    handover: {
      state: () => ({ custody: store.record.custody, failure: takeover.failure }),
      prepare: () => supervisor.exclusively(() => takeover.prepare()),
      checkControl: () => machine.imports.checkControl(assignment),
      begin: (custody, stillWanted) =>
        supervisor.exclusively(async () => {
          if (stillWanted()) await takeover.passTo(custody);
        }),
    },
    reason: () => supervisor.reason,
    probeStatus: () => monitor.probeStatus(),
    votersAnsweringMs: () => monitor.votersAnsweringMs(),
    needsRestart: () => launcher.isBehind(assignment),
    needsReload: () => launcher.needsReload(assignment),
    checkTlsFiles() {
      certificates.expect(assignment.spec.pki?.revision);
      return certificates.checkCurrent();
    },
    checkCertificates: () => certificates.checkRestart(),
    checkLaunch: () => launcher.checkLaunch(assignment),
    checkRestart: () => supervisor.checkRestart(assignment),
    checkDefrag: (status) => machine.checkDefrag(assignment, status),
    unreplayableEntry: (version) => machine.unreplayableEntry(assignment, version),
    async compareData() {
      const { comparison, failure } = await hashChecker.compare(assignment, signal);
      const isComplete = comparison !== undefined && comparison.hashes.length === comparison.voters;
      return { allAgree: isComplete && isUnanimous(comparison), failure };
    },
  };
}
