import type { ClusterView, MemberView } from '../../../../../../shared/contracts/views.ts';
import { useTense } from '../../live/use-now.ts';
import { hostLink } from '../../model/route.ts';
import { State } from '../../parts/mark.tsx';
import { Section } from '../../parts/section.tsx';
import { Table } from '../../parts/table.tsx';
import { ZoneCell } from '../../parts/zone.tsx';

function Row({ member, leads, zoned }: { member: MemberView; leads: boolean; zoned: boolean }) {
  const { host, health, stage, witness, leaving, drained, version, clientUrl, id } = member;
  const tense = useTense();
  const roles = Object.entries({ leader: leads && tense === 'live', witness, leaving, drained });
  return (
    <tr>
      <th scope="row">
        <a href={hostLink(host)}>{host}</a>{' '}
        {roles.map(
          ([role, has]) =>
            has && (
              <span key={role} class="tag">
                {role}
              </span>
            ),
        )}
      </th>
      <td>{tense === 'past' ? <span class="faint">not recorded</span> : <State word={health} />}</td>
      {zoned && <ZoneCell zone={member.zone} />}
      <td data-label="stage">{stage}</td>
      <td data-label="etcd">{version ?? '–'}</td>
      <td class="mono">{clientUrl ?? '–'}</td>
      <td class="mono">{id ?? '–'}</td>
    </tr>
  );
}

export function Members({ view }: { view: ClusterView }) {
  const zoned = view.members.some(({ zone }) => zone);
  return (
    <Section title="Members">
      <Table
        class="members"
        columns={['Host', 'Health', ...(zoned ? ['Zone'] : []), 'Stage', 'etcd', 'Client URL', 'Id']}
        items={view.members}
        row={(member) => (
          <Row key={member.host} member={member} leads={member.host === view.leader} zoned={zoned} />
        )}
      />
    </Section>
  );
}
