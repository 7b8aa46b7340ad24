import type { ClusterView, MemberView } from '../../../../../shared/contracts/views.ts';
import { count } from '../../../../../shared/runtime/words.ts';
import { useTense } from '../live/use-now.ts';
import { arrangeSeats, seatState } from '../model/cluster.ts';

/** Draws a seat for each member, and a line after the majority. Writes work while the seats before it are filled. */
export function Quorum({ view, large }: { view: ClusterView; large?: boolean }) {
  const live = useTense() === 'live';
  const { voters, others, needed } = arrangeSeats(view);
  const up = voters.filter(({ health }) => health === 'up').length;
  const label = [
    `${live ? '' : 'Last seen: '}${up} of ${count(voters.length, 'voter')} up`,
    ...(needed ? [`${needed} needed`] : []),
    ...(others.length > 0 ? [`${others.length} not voting`] : []),
  ].join(', ');
  const seats = (members: MemberView[]) =>
    members.map((member) => (
      <span key={member.host} class="place" title={large ? member.host : undefined}>
        <span class={`seat ${live ? seatState(member) : 'unknown'}`} />
        {large && <span class="name">{member.host}</span>}
      </span>
    ));
  return (
    <span class={large ? 'quorum large' : 'quorum'} role="img" aria-label={label} title={label}>
      {needed && <span class="majority">{seats(voters.slice(0, needed))}</span>}
      {seats([...voters.slice(needed ?? 0), ...others])}
    </span>
  );
}
