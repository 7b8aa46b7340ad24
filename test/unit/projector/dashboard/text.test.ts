import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import {
  clusterLink,
  fleetLink,
  parseRoute,
} from '../../../../services/projector/dashboard/page/model/route.ts';
import {
  escapeInvisible,
  parseEscaped,
  splitHint,
  trimSummary,
} from '../../../../services/projector/dashboard/page/model/text.ts';
import {
  buildAxis,
  duration,
  formatDateTime,
} from '../../../../services/projector/dashboard/page/model/time.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { awkwardText, forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

test('characters that hide or reorder text are spelt out, and all others are kept', () => {
  expect(escapeInvisible('a\u202eb\u001b[2J\n<é> 日本')).toBe('a\\u202eb\\u001b[2J\\u000a<é> 日本');
  forAll(awkwardText, (text) => {
    const { reasons } = parseEscaped<{ reasons: string[] }>(JSON.stringify({ reasons: [text] }));
    expect(reasons[0]).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    expect(escapeInvisible(reasons[0])).toBe(reasons[0]);
  });
});

test.for([
  ['', 'It has 3 voters and can lose 1 voter.'],
  ['c', 'c is down. It serves writes and cannot lose a voter.'],
  ['bc', 'No quorum (it needs 2 of 3 voters): '],
  ['abc', 'No agent of a, b and c reports.'],
])('with "%s" off, the summary under the verdict begins "%s"', ([hosts, words]) => {
  const { summary } = clusterView(Scene.formed('abc').powerOff(hosts).assessment);
  expect(trimSummary(summary).slice(0, words.length)).toBe(words);
});

test('the command that ends a hint is set apart, and prose is not', () => {
  expect(splitHint('Look. If it is gone: quorate replace prod c NEW')).toEqual({
    words: 'Look. If it is gone: ',
    command: 'quorate replace prod c NEW',
  });
  for (const words of ['Nothing to do: this goes on.', 'Run: quorate doctor. Then wait'])
    expect(splitHint(words)).toEqual({ words });
});

test('links lead to what they name, and any fragment leads somewhere', () => {
  expect(parseRoute(clusterLink('9054', 41))).toEqual({ screen: 'cluster', name: '9054', at: '41' });
  expect(parseRoute('#/clusters/Prod/?at=2030-01-01T10:00:00+02:00')).toMatchObject({
    name: 'prod',
    at: '2030-01-01T10:00:00+02:00',
  });
  forAll(awkwardText, (text) => {
    expect(parseRoute(fleetLink(text))).toEqual({ screen: 'fleet', find: text });
    expect(JSON.stringify(parseRoute(`#/clusters/x${text.replace(/[/?]/g, '')}`))).toMatch(
      /^\{"screen":"cluster"\P{Bidi_Control}*$/u,
    );
  });
});

test.for([
  [-5, '0 s'],
  [449, '0.4 s'],
  [31_900, '31 s'],
  [125_000, '2 min 5 s'],
  [3_605_000, '1 h'],
  [275_000_000, '3 d 4 h'],
] as const)('%i ms is %s', ([ms, text]) => {
  expect(duration(ms)).toBe(text);
});

test.for([
  ['UTC', '2030-01-01T12:00:00Z', '2030-01-01 12:00:00 UTC'],
  ['America/St_Johns', '2030-01-01T02:00:00Z', '2029-12-31 22:30:00 UTC-03:30'],
  ['Europe/Berlin', '2030-10-27T00:30:00Z', '2030-10-27 02:30:00 UTC+02:00'],
  ['Europe/Berlin', '2030-10-27T01:30:00Z', '2030-10-27 02:30:00 UTC+01:00'],
])('in %s, %s is %s', ([zone, at, text]) => {
  vi.stubEnv('TZ', zone);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(formatDateTime(at)).toBe(text);
});

test('an axis holds its length, in a few marks that all read differently', () => {
  forAll(fc.oneof(fc.nat(20_000), fc.nat(1e7), fc.nat(1e11)), (ms) => {
    const { spanMs, marks } = buildAxis(ms);
    expect(spanMs).toBeGreaterThan(ms);
    expect(spanMs).toBeLessThanOrEqual(Math.max(500, 2 * ms));
    expect(marks.length).toBeLessThanOrEqual(5);
    expect(new Set(marks.map(duration)).size).toBe(marks.length);
  });
});
