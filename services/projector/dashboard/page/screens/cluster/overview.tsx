import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import { count } from '../../../../../../shared/domain/words.ts';
import { useTense } from '../../live/use-now.ts';
import { useTitle } from '../../live/use-page.ts';
import { groundsOf } from '../../model/text.ts';
import { Quorum } from '../../parts/quorum.tsx';
import { Verdict } from '../../parts/verdict.tsx';

function readingsOf(
  { available, failureTolerance, leader }: ClusterView,
  live: boolean,
): Record<string, string> {
  if (!live || available === null) return { Writes: 'not known' };
  return {
    Writes: available ? 'work' : 'do not work',
    ...(available && { 'Can lose': failureTolerance ? count(failureTolerance, 'voter') : 'no voter' }),
    Leader: leader ?? 'none',
  };
}

function Readings({ view }: { view: ClusterView }) {
  const readings = readingsOf(view, useTense() === 'live');
  return (
    <div class="readings">
      <Quorum view={view} large />
      <dl>
        {Object.entries(readings).map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

export function Overview({ view }: { view: ClusterView }) {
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
          {tense === 'stale' ? summary : groundsOf(summary)}
        </p>
      </Verdict>
      {tense === 'past' ? (
        <p class="hint">
          This is the last verdict logged by then. The leader, members’ health and warnings are never logged.
        </p>
      ) : (
        <Readings view={view} />
      )}
    </div>
  );
}
