import { ALL_CAPABILITIES, FIRST_RELEASE } from '../../../../../../shared/contracts/capabilities.ts';
import type { HostView } from '../../../../../../shared/contracts/views.ts';
import { spareLimit } from '../../model/autopilot.ts';
import { clusterLink, hostLink } from '../../model/route.ts';
import { State } from '../../parts/mark.tsx';
import { Hint } from '../../parts/reasons.tsx';
import { Table } from '../../parts/table.tsx';
import { ZoneCell } from '../../parts/zone.tsx';

const MAX_CLUSTERS = 6;

function Row({ host, zoned }: { host: HostView; zoned: boolean }) {
  const { name, online, drained, agentVersion, address, etcdVersions, clusters, warnings } = host;
  const capabilities = host.capabilities ?? [];
  const limit = spareLimit(host);
  return (
    <tr>
      <th scope="row">{name}</th>
      <td>
        <State word={online ? 'online' : 'offline'} /> {drained && <span class="tag">drained</span>}
        {host.spare && <span class="tag">spare</span>}
      </td>
      <td class="mono">{address}</td>
      {zoned && <ZoneCell zone={host.zone} />}
      <td data-label="Quorate" title={capabilities.join(', ')}>
        {online ? (agentVersion ?? FIRST_RELEASE) : '–'}
        {online && !ALL_CAPABILITIES.every((it) => capabilities.includes(it)) && (
          <>
            {' '}
            <span class="tag">outdated</span>
          </>
        )}
      </td>
      <td data-label="etcd">{etcdVersions.join(', ') || '–'}</td>
      <td class="why">
        <span class="links">
          {clusters.slice(0, MAX_CLUSTERS).map((cluster) => (
            <a key={cluster} href={clusterLink(cluster)}>
              {cluster}
            </a>
          ))}
          {clusters.length > MAX_CLUSTERS && <a href={hostLink(name)}>all {clusters.length}</a>}
          {limit && <span class="faint">spare for {limit}</span>}
        </span>
        {warnings.map(({ message, hint }) => (
          <div key={message} class="warning">
            <p>Warning: {message}</p>
            <Hint hint={hint} />
          </div>
        ))}
      </td>
    </tr>
  );
}

export function Hosts({ views }: { views: HostView[] }) {
  const zoned = views.some(({ zone }) => zone);
  return (
    <Table
      class={zoned ? 'hosts zoned' : 'hosts'}
      columns={['Host', 'Agent', 'Address', ...(zoned ? ['Zone'] : []), 'Quorate', 'etcd', 'Clusters']}
      items={views}
      row={(host) => <Row key={host.name} host={host} zoned={zoned} />}
    />
  );
}
