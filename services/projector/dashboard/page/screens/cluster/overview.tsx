import type { PastClusterView } from '../../../../../../shared/contracts/queries.ts';
import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import { count } from '../../../../../../shared/runtime/words.ts';
import { useTense } from '../../live/use-now.ts';
import { useTitle } from '../../live/use-page.ts';
import { trimSummary } from '../../model/text.ts';
import { formatDateTime } from '../../model/time.ts';
import { Quorum } from '../../parts/quorum.tsx';
import { Ago } from '../../parts/time.tsx';
import { Verdict } from '../../parts/verdict.tsx';

function describeTolerance({ failureTolerance, zoneTolerance }: ClusterView): string {
  if (!failureTolerance) return 'no voter';
  const voters = count(failureTolerance, 'voter');
  if (typeof zoneTolerance !== 'number') return voters;
  return zoneTolerance > 0 ? `${voters} or ${count(zoneTolerance, 'zone')}` : `${voters}, but no zone`;
}

function describeAvailability(view: ClusterView, live: boolean): Record<string, string> {
  const { available, leader } = view;
  if (!live || available === null) return { Writes: 'not known' };
  return {
    Writes: available ? 'work' : 'do not work',
    ...(available && { 'Can lose': describeTolerance(view) }),
    Leader: leader ?? (available ? 'not known' : 'none'),
  };
}

function Availability({ view }: { view: ClusterView }) {
  const facts = describeAvailability(view, useTense() === 'live');
  return (
    <div class="readings">
      <Quorum view={view} large />
      <dl>
        {Object.entries(facts).map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

function VerdictAge({ at }: { at: string | null }) {
  return (
    <p class="hint">
      {at === null ? (
        'This verdict was not logged, and follows from the events.'
      ) : (
        <>
          This verdict was logged <Ago at={at} />, at {formatDateTime(at)}. Its cause may have changed in
          between.
        </>
      )}{' '}
      The leader, members’ health and warnings are never logged.
    </p>
  );
}

export function Overview({ view }: { view: ClusterView | PastClusterView }) {
  const { name, health, summary } = view;
  const tense = useTense();
  const state = health === 'unknown' ? 'in an unknown state' : health;
  const verdict = { live: `is ${state}`, past: `was ${state}`, stale: 'may have changed' }[tense];
  useTitle(tense === 'stale' ? `${name}: not live` : `${name} ${verdict}`);
  return (
    <div class="overview">
      <Verdict
        word={health}
        title={
          <>
            {name} <em>{verdict}</em>
          </>
        }
      >
        <p class="summary">
          {tense === 'stale' && 'Last seen: '}
          {tense === 'stale' ? summary : trimSummary(summary)}
        </p>
      </Verdict>
      {'past' in view ? <VerdictAge at={view.past.verdictAt} /> : <Availability view={view} />}
    </div>
  );
}
