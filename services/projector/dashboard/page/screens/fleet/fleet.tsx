import { useMemo } from 'preact/hooks';
import { useTense } from '../../live/use-now.ts';
import { useKeptFocus, useTitle } from '../../live/use-page.ts';
import { countByHealth, type Fleet, filterFleet, headline } from '../../model/fleet.ts';
import { Mark, stateTone, type Tone } from '../../parts/mark.tsx';
import { Hint } from '../../parts/reasons.tsx';
import { Section } from '../../parts/section.tsx';
import { Verdict } from '../../parts/verdict.tsx';
import { Clusters } from './clusters.tsx';
import { Hosts } from './hosts.tsx';

interface Props {
  fleet: Fleet;
  find: string;
  onFind: (text: string) => void;
}

function Filters({ fleet, find, onFind }: Props) {
  const live = useTense() === 'live';
  const tone = (health: string): Tone => (live ? stateTone(health) : 'unsure');
  return (
    <search class="filters">
      {countByHealth(fleet.clusters).map(({ health, total }) => (
        <button
          key={health}
          type="button"
          aria-pressed={find === `is:${health}`}
          onClick={() => onFind(find === `is:${health}` ? '' : `is:${health}`)}
        >
          <Mark tone={tone(health)} />
          <b>{total}</b> {health}
        </button>
      ))}
      <input
        type="search"
        aria-label="Find a cluster or host"
        placeholder="Find a cluster or host"
        autocapitalize="none"
        spellcheck={false}
        value={find}
        onInput={({ currentTarget }) => onFind(currentTarget.value)}
      />
    </search>
  );
}

const Nothing = ({ exists, hint }: { exists: boolean; hint: string }) => (
  <div class="empty">{exists ? <p>None matches.</p> : <Hint hint={hint} />}</div>
);

export function FleetScreen(props: Props) {
  const { fleet, find } = props;
  const live = useTense() === 'live';
  const { health, title, more } = useMemo(() => headline(fleet), [fleet]);
  const { clusters, hosts } = useMemo(() => filterFleet(fleet, find), [fleet, find]);
  useTitle(live ? title : 'Not live');
  useKeptFocus();
  return (
    <>
      <Verdict word={live ? health : 'unknown'} title={live ? title : 'The fleet’s state is not known'}>
        <p class="summary">{live ? more : `Last seen: ${title}.`}</p>
      </Verdict>
      {fleet.clusters.length + fleet.hosts.length > 0 && <Filters {...props} />}
      <Section title="Clusters" aside={clusters.length > 1 && <span>Worst first</span>}>
        {clusters.length > 0 ? (
          <Clusters views={clusters} />
        ) : (
          <Nothing exists={fleet.clusters.length > 0} hint="To form one: quorate form NAME --hosts a,b,c" />
        )}
      </Section>
      <Section title="Hosts">
        {hosts.length > 0 ? (
          <Hosts views={hosts} />
        ) : (
          <Nothing
            exists={fleet.hosts.length > 0}
            hint="No agent has registered. On each host: quorate agent --host NAME --dir DIR"
          />
        )}
      </Section>
    </>
  );
}
