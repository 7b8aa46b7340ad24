import { table } from '../../../shared/terminal/print.ts';
import type { Figure } from './benchmark.ts';

const amount = (value: number, unit = 'ms') =>
  `${Number(value.toFixed(Math.abs(value) < 10 ? 1 : 0))} ${unit}`;

const ratioOf = ({ value, baseline }: Figure) => (baseline?.value ? value / baseline.value : undefined);

/** A ratio that could not be taken meets no target. */
export function meetsTarget(figure: Figure): boolean {
  const { atMost, ratioAtMost, ratioAtLeast } = figure.target ?? {};
  return (
    (atMost === undefined || figure.value <= atMost) &&
    (ratioAtMost === undefined || (ratioOf(figure) ?? Infinity) <= ratioAtMost) &&
    (ratioAtLeast === undefined || (ratioOf(figure) ?? 0) >= ratioAtLeast)
  );
}

function rowOf(figure: Figure): string[] {
  const { name, value, unit, baseline, target } = figure;
  const bounds = [
    ...(target?.atMost === undefined ? [] : [amount(target.atMost, unit)]),
    ...(target?.ratioAtMost === undefined ? [] : [`${target.ratioAtMost}x`]),
  ];
  const wanted =
    target?.ratioAtLeast === undefined
      ? `at most ${bounds.join(' and ')}`
      : `at least ${target.ratioAtLeast}x`;
  const verdict = meetsTarget(figure) ? 'met' : 'MISSED';
  return [
    `  ${name}`,
    amount(value, unit),
    baseline ? `${amount(baseline.value, unit)} (${baseline.name})` : '-',
    ratioOf(figure)?.toFixed(2).concat('x') ?? '-',
    ...(target ? [wanted, verdict] : ['-']),
  ];
}

export const figureLines = (figures: Figure[]): string[] =>
  table([['', 'QUORATE', 'BASELINE', 'RATIO', 'TARGET', ''], ...figures.map(rowOf)]);
