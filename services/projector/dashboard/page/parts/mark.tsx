import { useTense } from '../live/use-now.ts';

/** Each meaning has its own shape, so that nothing depends on colour alone. All shapes are filled with `evenodd`. */
const DISC = 'M8 1a7 7 0 1 0 0 14A7 7 0 0 0 8 1z';
const RING = `${DISC}M8 2.7a5.3 5.3 0 1 1 0 10.6A5.3 5.3 0 0 1 8 2.7z`;
const SHAPES = {
  good: `${DISC}M4.2 8.3l1.2-1.2L7 8.7l3.6-3.6 1.2 1.2L7 11.1z`,
  warn: 'M8 .8 15.8 14.6H.2zM7.1 5.6v4.6h1.8V5.6zM7.1 11.2V13h1.8v-1.8z',
  bad: 'M1.5 1.5h13v13h-13zM5.5 4.3 4.3 5.5 6.8 8l-2.5 2.5 1.2 1.2L8 9.2l2.5 2.5 1.2-1.2L9.2 8l2.5-2.5-1.2-1.2L8 6.8z',
  busy: `${RING}M8 4a4 4 0 0 1 0 8z`,
  unsure: 'M8 .4 15.6 8 8 15.6.4 8zM8 2.8 2.8 8 8 13.2 13.2 8zM8 6.3 9.7 8 8 9.7 6.3 8z',
  idle: RING,
  asked: 'M3 2l11 6-11 6 2.5-6z',
  note: 'M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z',
};
export type Tone = keyof typeof SHAPES;

const WORDS: Record<Tone, string[]> = {
  good: ['healthy', 'up', 'online', 'voter', 'done'],
  warn: ['degraded', 'warning'],
  bad: ['unavailable', 'down', 'offline', 'blocked', 'failed'],
  busy: ['forming', 'running', 'started', 'learner'],
  unsure: ['unknown'],
  idle: ['pending', 'accepted', 'stopped', 'removed', 'released'],
  asked: ['asked'],
  note: [],
};
const TONES = new Map(
  Object.entries(WORDS).flatMap(([tone, words]) => words.map((word) => [word, tone as Tone])),
);

export const stateTone = (word = ''): Tone => TONES.get(word) ?? 'note';

export const Mark = ({ tone }: { tone: Tone }) => (
  <svg class={`mark ${tone}`} viewBox="0 0 16 16" aria-hidden="true">
    <path d={SHAPES[tone]} fill-rule="evenodd" />
  </svg>
);

/** Returns the tone for a state, or `unsure` while the page is stale and cannot know that the state still holds. */
export const useTone = (word: string | undefined): Tone =>
  useTense() === 'stale' ? 'unsure' : stateTone(word);

export function State({ word }: { word: string }) {
  const tone = useTone(word);
  return (
    <span class={`state ${tone}`}>
      <Mark tone={tone} />
      {useTense() === 'stale' ? `was ${word}` : word}
    </span>
  );
}
