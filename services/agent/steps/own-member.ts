import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { isUnanimous } from '../../../shared/domain/health/integrity.ts';
import type { OwnMember } from '../../../shared/execution/context.ts';
import type { HashChecker } from '../health/hash-checker.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { MemberCertificateManager } from '../member/certificates.ts';
import type { Supervisor } from '../member/supervisor.ts';
import type { Machine } from '../ports.ts';

interface MemberParts {
  supervisor: Supervisor;
  monitor: HealthMonitor;
  hashChecker: HashChecker;
  certificates: MemberCertificateManager;
  machine: Machine;
}

/** Gives one attempt at a step access to the agent's own member. */
export function ownMember(
  { supervisor, monitor, hashChecker, certificates, machine }: MemberParts,
  assignment: JoinedAssignment,
  signal: AbortSignal,
): OwnMember {
  const { launcher } = supervisor;
  return {
    endpoint: () => monitor.statusProber?.endpoint,
    process() {
      const { process } = launcher;
      return (
        process && {
          version: () => process.version ?? monitor.statusProber?.status?.version ?? '',
          restart: (stillSafe) => supervisor.interrupt(process, stillSafe),
        }
      );
    },
    reason: () => supervisor.reason,
    probeStatus: () => monitor.probeStatus(),
    needsRestart: () => launcher.isBehind(assignment),
    needsReload: () => launcher.needsReload(assignment),
    checkTlsFiles() {
      certificates.expect(assignment.spec.pki?.revision);
      return certificates.checkCurrent();
    },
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
