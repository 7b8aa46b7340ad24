import type { AutopilotView, NextAct } from '../../../../../../shared/contracts/autopilot.ts';
import { useTense } from '../../live/use-now.ts';
import { actText, describePolicy } from '../../model/autopilot.ts';
import { hostLink } from '../../model/route.ts';
import { Facts } from '../../parts/facts.tsx';
import { Mark, useTone } from '../../parts/mark.tsx';
import { Reasons } from '../../parts/reasons.tsx';
import { Section } from '../../parts/section.tsx';
import { Ago, Due } from '../../parts/time.tsx';

const MAX_SPARES = 8;

function Next({ next }: { next: NextAct }) {
  const { at, reason, heldBy } = next;
  const live = useTense() === 'live';
  return (
    <li>
      <p class="operation">
        <strong>{actText(next)}</strong> <span>{at ? <Due at={at} /> : live ? 'is held' : 'was held'}</span>
      </p>
      <p class="hint">Because {reason.message}</p>
      {heldBy && (
        <>
          <h3>Held by</h3>
          <Reasons reasons={[heldBy]} />
        </>
      )}
    </li>
  );
}

/** Shows what the autopilot will do and when, or what holds it, if it has cause to do anything. */
export function NextActs({ next }: AutopilotView) {
  const tone = useTone(next.some(({ heldBy }) => heldBy) ? 'warning' : 'running');
  if (next.length === 0) return null;
  return (
    <Section title="Next for the autopilot" class={`notice ${tone}`} aside={<Mark tone={tone} />}>
      <ul class="next-acts">
        {next.map((it) => (
          <Next key={`${it.act} ${it.host}`} next={it} />
        ))}
      </ul>
    </Section>
  );
}

function Spares({ policy, spares }: AutopilotView) {
  if (policy.replaceAfterMs === 0) return <>not used</>;
  if (spares.length === 0) return <>none, so a member that stays down is not replaced</>;
  return (
    <span class="links">
      {spares.slice(0, MAX_SPARES).map(({ host, zone }) => (
        <span key={host}>
          <a href={hostLink(host)}>{host}</a>
          {zone && ` in ${zone}`}
        </span>
      ))}
      {spares.length > MAX_SPARES && <span>and {spares.length - MAX_SPARES} more</span>}
    </span>
  );
}

export const Autopilot = (autopilot: AutopilotView) => (
  <div class="details">
    <Section title="Autopilot">
      <Facts facts={{ ...describePolicy(autopilot.policy), Spares: <Spares {...autopilot} /> }} />
    </Section>
    <Section title="Latest automatic acts">
      {autopilot.recent.length === 0 && <p class="acts hint">The autopilot has done nothing yet.</p>}
      <ol class="acts">
        {autopilot.recent.toReversed().map((it) => (
          <li key={`${it.operation} ${it.act}`}>
            <p>
              {actText(it)} <Ago at={it.at} />
            </p>
            <p class="hint">{it.reason.message}</p>
          </li>
        ))}
      </ol>
    </Section>
  </div>
);
