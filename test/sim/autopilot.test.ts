import { describe, expect, test } from 'vitest';
import * as mutants from './autopilot-mutants.ts';
import * as scenarios from './autopilot-scenarios.ts';
import { LONG_ENOUGH_MS, onAct, withSpares } from './autopilot-scenarios.ts';
import { REPLACE_AFTER_MS, ZONES } from './autopilot-storm.ts';
import { describeCases } from './cases.ts';

const CONSENT = 'the autopilot acts only with consent';

describeCases([
  ['a host fails while its cluster is paused', scenarios.outageWhilePaused, mutants.ignoresPause, CONSENT],
  ['a drained host is switched off', scenarios.outageWhileDrained, mutants.ignoresDrain, CONSENT],
  ['the only idle host is no spare', scenarios.outageWithoutConsent, mutants.takesAnyHost, CONSENT],
  ['a host flaps', scenarios.flappingHost, mutants.doesNotWait, 'a member is replaced only after its wait'],
  [
    'a host returns at the last moment',
    scenarios.returnAtLastMoment,
    mutants.skipsTheLastProbe,
    'the autopilot removes no member that its peers can reach',
  ],
  [
    'a slow disk follows the leader',
    scenarios.slowDiskFollowsLeader,
    mutants.forgetsItsActs,
    'the autopilot does not loop',
  ],
]);

const viewOf = ({ world, operator }) => world.time.drive(operator.view('x'));
const heldBy = async (context) => (await viewOf(context)).autopilot.next.map(({ heldBy }) => heldBy?.code);

/** Each story has the hosts that the cluster is left with. */
const STORIES = {
  'takes the spare in the zone of the dead host': [
    'abf',
    withSpares(
      'abc',
      'def',
      async (context, acts) => {
        context.world.powerOff('c');
        await context.world.run(REPLACE_AFTER_MS - 2000);
        expect(acts).toEqual([]);
        expect((await viewOf(context)).autopilot.next).toMatchObject([
          { act: 'replace', host: 'c', to: 'f' },
        ]);
        await context.world.run(LONG_ENOUGH_MS);
        expect(acts).toEqual(['prepare-spare c f', 'replace c f']);
        context.world.boot('c');
      },
      ZONES,
    ),
  ],
  'waits longer for a spare that narrows the spread of zones': [
    'abd',
    withSpares(
      'abc',
      'd',
      async ({ world }, acts) => {
        world.powerOff('c');
        await world.run(4 * REPLACE_AFTER_MS - 2000);
        expect(acts).toEqual([]);
        await world.run(LONG_ENOUGH_MS);
        world.boot('c');
      },
      ZONES,
    ),
  ],
  'leaves a member alone whose agent is silent': [
    'abc',
    withSpares('abc', 'def', async ({ world }, acts) => {
      world.processes.get('c').kill();
      await world.run(LONG_ENOUGH_MS);
      expect(acts).toEqual([]);
      world.start('c');
    }),
  ],
  'replaces nothing without a quorum, and begins the wait anew when that is back': [
    'abc',
    withSpares('abc', 'def', async ({ world }, acts) => {
      for (const host of 'bc') world.powerOff(host);
      await world.run(LONG_ENOUGH_MS);
      world.boot('b');
      await world.run(REPLACE_AFTER_MS - 2000);
      world.boot('c');
      await world.run(LONG_ENOUGH_MS);
      expect(acts).toEqual([]);
    }),
  ],
  'holds back when an outage would take more than half of the spares': [
    'abcde',
    withSpares('abcde', 'fgh', async (context, acts) => {
      for (const host of 'de') context.world.powerOff(host);
      await context.world.run(LONG_ENOUGH_MS);
      expect(await heldBy(context)).toEqual(['fleet-brake', 'fleet-brake']);
      expect(acts).toEqual([]);
      for (const host of 'de') context.world.boot(host);
    }),
  ],
  'replaces two voters together when there are spares enough': [
    'abcfg',
    withSpares('abcde', 'fghi', async ({ world }) => {
      for (const host of 'de') world.powerOff(host);
      await world.run(2 * LONG_ENOUGH_MS);
      for (const host of 'de') world.boot(host);
    }),
  ],
  'turns to another spare when the first dies before it votes': [
    'abe',
    withSpares('abc', 'de', async ({ world }, acts) => {
      onAct(world, 'replace', ({ to }) => to === 'd' && world.powerOff('d'));
      world.powerOff('c');
      await world.run(2 * LONG_ENOUGH_MS);
      expect(acts).toEqual(['prepare-spare c d', 'replace c d', 'call-off c d', 'replace c e']);
      for (const host of 'cd') world.boot(host);
    }),
  ],
  'stops replacing when every new host dies too': [
    'abf',
    withSpares('abc', 'defghijk', async (context) => {
      for (const host of 'cdef') {
        context.world.powerOff(host);
        await context.world.run(LONG_ENOUGH_MS);
        if (host === 'f') expect(await heldBy(context)).toEqual(['replacements-limited']);
        context.world.boot(host);
      }
    }),
  ],
  'ends an undrain that waits for the member that it has replaced': [
    'abd',
    withSpares('abc', 'd', async ({ world, operator }) => {
      await world.time.drive(operator.send('c', 'drain', {}));
      await world.run(10_000, () => operator.awaited.size === 0);
      world.powerOff('c');
      await world.time.drive(operator.send('c', 'undrain', {}));
      await world.run(LONG_ENOUGH_MS);
      expect(operator.awaited.size).toBe(0);
      world.boot('c');
    }),
  ],
  'keeps the member that a person has asked for on a spare, when it calls its own replacement off': [
    'abcd',
    withSpares('abc', 'd', async (context, acts) => {
      const { world, send } = context;
      await scenarios.delayRemoval(context, acts);
      await send('add', { hosts: ['d'] });
      world.offBus.clear();
      await world.run(LONG_ENOUGH_MS);
      expect(acts.at(-1)).toBe('call-off c');
    }),
  ],
  'lets a person put a new member on the host that it is replacing, even if the old one returns': [
    'abdc',
    withSpares('abc', 'd', async (context, acts) => {
      await scenarios.delayRemoval(context, acts);
      await context.send('add', { hosts: ['c'] });
      context.world.offBus.clear();
      await context.world.run(LONG_ENOUGH_MS);
    }),
  ],
  'says why each spare is of no use': [
    'abc',
    withSpares('abc', 'de', async (context) => {
      const { world, operator } = context;
      await world.time.drive(operator.send('d', 'drain', {}));
      for (const host of 'ce') world.powerOff(host);
      await world.run(LONG_ENOUGH_MS);
      const [{ heldBy }] = (await viewOf(context)).autopilot.next;
      expect(heldBy.message).toMatch(/d is drained/);
      expect(heldBy.message).toMatch(/e is not reporting/);
      world.boot('c');
      await world.run(3000);
      world.boot('e');
    }),
  ],
  'defragments only once the cluster can spare a member': [
    'abc',
    withSpares('abc', '', async ({ world }, acts) => {
      const [group] = world.network.groups.values();
      world.powerOff('c');
      await world.run(6000);
      for (const { copy } of group.nodes) copy.fileBytes = 200e6;
      await world.run(LONG_ENOUGH_MS);
      expect(acts).toEqual([]);
      world.boot('c');
      await world.run(LONG_ENOUGH_MS);
      expect(acts).toEqual(['defrag']);
    }),
  ],
} as const;

describe('the autopilot', () => {
  test.for(Object.entries(STORIES))('%s', async ([, [hosts, story]]) => {
    const { violations, transcript, view } = await story();
    expect(violations, transcript.join('\n')).toEqual([]);
    expect(view).toMatchObject({ health: 'healthy', settled: true, hosts: [...hosts] });
  });
});
