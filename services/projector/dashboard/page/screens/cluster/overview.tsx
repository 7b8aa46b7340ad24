import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import { useTense } from '../../live/use-now.ts';
import { useTitle } from '../../live/use-page.ts';
import { Quorum } from '../../parts/quorum.tsx';
import { Verdict } from '../../parts/verdict.tsx';

function Readings({ view }: { view: ClusterView }) {
  const { available, failureTolerance, leader } = view;
  const live = useTense() === 'live';
  const known = live && available !== null;
  const tolerance = `${failureTolerance || 'no'} ${failureTolerance && failureTolerance > 1 ? 'voters' : 'voter'}`;
  const readings = {
    Writes: known ? (available ? 'work' : 'do not work') : 'not known',
    'Can lose': known ? tolerance : 'not known',
    Leader: known ? (leader ?? 'none') : 'not known',
  };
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
          {summary}
        </p>
      </Verdict>
      {tense === 'past' ? (
        <p class="hint">
          The log holds stages, operations and verdicts. It does not hold the leader, the members’ health or
          warnings.
        </p>
      ) : (
        <Readings view={view} />
      )}
    </div>
  );
}
