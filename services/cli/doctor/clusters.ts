import type { Finding } from '../../../shared/contracts/doctor.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';

/** Warnings of what an operator has chosen. */
const CHOICES = ['paused', 'even-size'];

export function examineCluster({
  name,
  health,
  summary,
  members,
  operations,
  warnings,
}: ClusterView): Finding {
  const waitsOf = (state: 'running' | 'blocked') =>
    operations.filter((operation) => operation.state === state).flatMap(({ waitingFor }) => waitingFor);
  const causes = [
    ...members.flatMap(({ reason }) => reason ?? []),
    ...waitsOf('blocked'),
    ...warnings.filter(({ code }) => !CHOICES.includes(code)),
  ];
  const problems = [...new Map(causes.map((cause) => [cause.message, cause])).values()];
  const verdict: Reason = {
    code: `cluster-${health}`,
    message: summary,
    hint: `See: quorate status ${name}`,
  };
  const notes = [...waitsOf('running'), ...warnings.filter(({ code }) => CHOICES.includes(code))];
  return {
    area: 'cluster',
    name,
    summary,
    problems: health !== 'healthy' && problems.length === 0 ? [verdict] : problems,
    notes: notes.filter((note) => !problems.some(({ message }) => message === note.message)),
  };
}
