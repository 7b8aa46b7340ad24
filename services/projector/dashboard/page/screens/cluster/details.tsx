import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import { CHANGES_TEXT } from '../../../../../../shared/reasons/changes.ts';
import { bytes, list } from '../../../../../../shared/runtime/words.ts';
import { useTense } from '../../live/use-now.ts';
import { scheduleText } from '../../model/describe-event.ts';
import { formatDateTime } from '../../model/time.ts';
import { Facts } from '../../parts/facts.tsx';
import { Section } from '../../parts/section.tsx';
import { Ago } from '../../parts/time.tsx';

const codes = (texts: string[]) => texts.length > 0 && texts.map((text) => <code key={text}>{text}</code>);

function Snapshots({ schedule, count, latest, latestAt, proven, changes }: ClusterView['snapshots']) {
  const placeholder = useTense() === 'past' ? 'not recorded' : 'not known';
  const newest = latest && (
    <>
      {latestAt ? <Ago at={latestAt} /> : 'of unknown age'}, {bytes(latest.bytes)} <code>{latest.id}</code>
    </>
  );
  return (
    <Section title="Snapshots">
      <Facts
        facts={{
          Latest:
            newest ??
            (count === null ? placeholder : `none ${count > 0 ? 'since it was formed or restored' : 'yet'}`),
          Proven:
            (proven && (
              <>
                <Ago at={proven.takenAt} /> <code>{proven.id}</code>
              </>
            )) ??
            (count === null ? placeholder : 'none yet'),
          Changes: changes ? CHANGES_TEXT[changes] : placeholder,
          Stored: count === null ? placeholder : String(count),
          Schedule: scheduleText(schedule),
        }}
      />
    </Section>
  );
}

function describeImport({ phase, taken }: NonNullable<ClusterView['imported']>): string | undefined {
  if (phase === 'finished') return undefined;
  return taken.length > 0 ? `Quorate runs only ${list(taken)}` : 'observed, and run by its own supervisors';
}

export function Details({ view }: { view: ClusterView }) {
  const [firstExpiry] = view.members.flatMap(({ certificateExpiresAt }) => certificateExpiresAt ?? []).sort();
  return (
    <div class="details">
      <Snapshots {...view.snapshots} />
      <Section title="Configuration">
        <Facts
          facts={{
            'Cluster id': view.clusterId && <code>{view.clusterId}</code>,
            TLS: firstExpiry ? `${view.tls}, certified until ${formatDateTime(firstExpiry)}` : view.tls,
            Import: view.imported && describeImport(view.imported),
            'Wanted version': view.etcdVersion,
            'Metrics port': view.metricsPort,
            Endpoints: codes(view.endpoints),
            Settings: codes(Object.entries(view.settings).map((pair) => pair.join('='))),
          }}
        />
      </Section>
    </div>
  );
}
