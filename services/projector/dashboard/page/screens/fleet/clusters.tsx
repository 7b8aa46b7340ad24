import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import { count } from '../../../../../../shared/runtime/words.ts';
import { useTense } from '../../live/use-now.ts';
import { actText } from '../../model/autopilot.ts';
import { pickMainReason } from '../../model/cluster.ts';
import { clusterLink } from '../../model/route.ts';
import { trimSummary } from '../../model/text.ts';
import { State } from '../../parts/mark.tsx';
import { Quorum } from '../../parts/quorum.tsx';
import { Table } from '../../parts/table.tsx';
import { Due } from '../../parts/time.tsx';

function Row({ view }: { view: ClusterView }) {
  const { name, health, failureTolerance, zoneTolerance, leader, operations, summary, autopilot } = view;
  const live = useTense() === 'live';
  const serves = live && view.available;
  const reason = pickMainReason(view)?.message;
  // One member's problem may explain a degraded cluster, but not an unavailable one.
  const needsSummary = health === 'unavailable' || (health !== 'healthy' && reason === undefined);
  return (
    <tr>
      <th scope="row">
        <a href={clusterLink(name)}>{name}</a>
      </th>
      <td>
        <State word={health} />
      </td>
      <td>
        <Quorum view={view} />
      </td>
      <td data-label="can lose">
        {serves ? failureTolerance : '–'}
        {serves && typeof zoneTolerance === 'number' && (
          <span class="faint"> ({count(zoneTolerance, 'zone')})</span>
        )}
      </td>
      <td data-label="leader">{(live && leader) || '–'}</td>
      <td class="why">
        {needsSummary && <p>{trimSummary(summary)}</p>}
        {operations.map(({ id, kind, state }) => (
          <span key={id} class={`tag ${state}`}>
            {kind} {live ? state : `was ${state}`}
          </span>
        ))}
        {reason}
        {live &&
          autopilot?.next.map((next) => (
            <p key={`${next.act} ${next.host}`} class="hint">
              Autopilot: {actText(next)} {next.at ? <Due at={next.at} /> : `is held (${next.heldBy?.code})`}
            </p>
          ))}
      </td>
    </tr>
  );
}

export const Clusters = ({ views }: { views: ClusterView[] }) => (
  <Table
    class="clusters"
    columns={['Cluster', 'Verdict', 'Quorum', 'Can lose', 'Leader', 'Why']}
    items={views}
    row={(view) => <Row key={view.name} view={view} />}
  />
);
