import type { ClusterView, OperationSummary } from '../../../../../../shared/contracts/views.ts';
import { useTense } from '../../live/use-now.ts';
import { listProblems } from '../../model/cluster.ts';
import { Mark, State, useTone } from '../../parts/mark.tsx';
import { Reasons } from '../../parts/reasons.tsx';
import { Section } from '../../parts/section.tsx';
import { Ago } from '../../parts/time.tsx';

function Operation({ kind, state, by, startedAt, reason, waitingFor }: OperationSummary) {
  return (
    <Section title="Operation" class={`notice ${useTone(state)}`}>
      <p class="operation">
        <strong>{kind}</strong> <State word={state} />{' '}
        <span>
          asked by <bdi>{by}</bdi>, <Ago at={startedAt} />
        </span>
      </p>
      {reason && <p class="hint">Because {reason.message}</p>}
      {waitingFor.length > 0 && (
        <>
          <h3>Waiting for</h3>
          <Reasons reasons={waitingFor} />
        </>
      )}
    </Section>
  );
}

/** Shows a cluster's faults, drains, open operations and warnings, if it has any. */
export function Problems({ view }: { view: ClusterView }) {
  const { faults, drains, warnings } = listProblems(view);
  const live = useTense() === 'live';
  const [bad, warn] = [useTone('down'), useTone('warning')];
  return (
    <>
      {faults.length > 0 && (
        <Section
          title={live ? 'What is wrong' : 'What was wrong'}
          class={`notice ${bad}`}
          aside={<Mark tone={bad} />}
        >
          <Reasons reasons={faults} />
        </Section>
      )}
      {drains.length > 0 && (
        <Section title="Drained" class={`notice ${warn}`}>
          <Reasons reasons={drains} />
        </Section>
      )}
      {view.operations.map((operation) => (
        <Operation key={operation.id} {...operation} />
      ))}
      {warnings.length > 0 && (
        <Section title="Warnings" class={`notice ${warn}`} aside={<Mark tone={warn} />}>
          <Reasons reasons={warnings} />
        </Section>
      )}
    </>
  );
}
