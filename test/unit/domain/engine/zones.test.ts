import fc from 'fast-check';
import { expect, test } from 'vitest';
import { zoneWarnings } from '../../../../shared/domain/engine/zone-spread.ts';
import { wantedHosts } from '../../../../shared/domain/model/state.ts';
import { zoneTolerance } from '../../../../shared/domain/model/zones.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';
import { place } from '../../../support/zoned-scene.ts';

const NAMES = 'abcdefgh';
const zones = (minLength: number, maxLength: number) =>
  fc.array(fc.constantFrom('east', 'north', 'south', 'west'), { minLength, maxLength });

/** Returns every way to choose `count` of some items. */
const choices = <T>(items: T[], count: number): T[][] =>
  count === 0
    ? [[]]
    : items.flatMap((item, index) =>
        choices(items.slice(index + 1), count - 1).map((rest) => [item, ...rest]),
      );

function zonedScene(hostZones: string[], spares = '') {
  const scene = new Scene(NAMES.slice(0, hostZones.length));
  for (const [index, zone] of hostZones.entries())
    place(scene, NAMES[index], { zone, spareFor: spares.includes(NAMES[index]) ? ['*'] : undefined });
  return scene;
}

test('a cluster survives the loss of any zones up to its tolerance, and not of one more', () => {
  forAll(zones(1, 9), (voters) => {
    const survivesAny = (count: number) =>
      choices([...new Set(voters)], count).every(
        (lost) => voters.filter((zone) => !lost.includes(zone)).length > voters.length / 2,
      );
    expect(survivesAny(zoneTolerance(voters))).toBe(true);
    expect(survivesAny(zoneTolerance(voters) + 1)).toBe(false);
  });
});

test('a voter that is down counts towards the quorum, and not towards what holds it', () => {
  expect(zoneTolerance(['east', 'north', 'west'], 3)).toBe(1);
  expect(zoneTolerance(['east', 'north'], 3)).toBe(0);
});

test('form --size chooses hosts that no other choice beats, and so draws no warning', () => {
  forAll(
    fc.tuple(zones(5, 8), fc.constantFrom(1, 3, 5)),
    ([hostZones, size]) => {
      const scene = zonedScene(hostZones);
      scene.send('form', { size });
      const chosen = wantedHosts(scene.cluster).map((host) => hostZones[NAMES.indexOf(host)]);
      expect(chosen).toHaveLength(size);
      expect(zoneTolerance(chosen)).toBe(
        Math.max(...choices(hostZones, size).map((it) => zoneTolerance(it))),
      );
      expect(zoneWarnings(scene.cluster, scene.context.input)).toEqual([]);
    },
    100,
  );
});

test('form --size passes over spares and silent hosts, and is refused if too few are left', () => {
  const hostZones = ['east', 'north', 'west', 'east', 'north'];
  const scene = zonedScene(hostZones, 'c').powerOff('a');
  expect(scene.send('form', { size: 5 }).error?.code).toBe('too-few-hosts');
  scene.send('form', { size: 3 });
  expect(wantedHosts(scene.cluster).sort()).toEqual(['b', 'd', 'e']);
});

test('a zone that holds the quorum draws a warning only while a host elsewhere has room', () => {
  const scene = zonedScene(['east', 'east', 'north', 'west']);
  scene.send('form', { hosts: ['a', 'b', 'c'] });
  scene.run();
  expect(zoneWarnings(scene.cluster, scene.context.input)).toMatchObject([
    { code: 'zone-holds-quorum', hint: expect.stringMatching(/quorate replace prod [ab] d/) },
  ]);
  scene.powerOff('d');
  expect(zoneWarnings(scene.cluster, scene.context.input)).toEqual([]);
  place(scene.powerOn('d'), 'd', { spareFor: ['other'] });
  expect(zoneWarnings(scene.cluster, scene.context.input)).toEqual([]);
});
