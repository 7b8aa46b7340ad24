// What a server makes of host events that a later release has written.

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { checkHostCommand, toHostEvent } from '../../../../shared/domain/engine/decide-on-host.ts';
import { Fleet } from '../../../../shared/domain/model/fleet.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { hostView } from '../../../../shared/domain/views/host.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

const AT = '2030-01-01T00:00:00.000Z';

function later(scene: Scene, host: string, change = {}) {
  const event = { v: 1, id: scene.newId(), at: AT, type: 'host.cordoned', host, by: 'olga' };
  return scene.append(subjects.hostEvent(host), {
    ...event,
    number: scene.fleet.hostEventCount(host) + 1,
    ...change,
  });
}

function record(scene: Scene, name: string, verb: string) {
  const host = scene.fleet.hosts.get(name);
  const event = host && toHostEvent(host, { verb }, { by: 'olga', operation: scene.newId() }, scene.context);
  return event && scene.append(subjects.hostEvent(name), event);
}

const codesOn = (scene: Scene, host: string) =>
  hostView(scene.fleet.hosts.get(host), scene.context.input).warnings.map(({ code }) => code);

test.for([{}, { number: undefined }, { v: 2, type: 'host.undrained' }])(
  'a host with a later event (%j) joins no cluster and is not undrained, but can be drained',
  (change) => {
    const scene = Scene.formed('abc');
    later(scene, 'd', change);
    for (const [verb, body] of [
      ['add', { hosts: ['d'] }],
      ['replace', { old: 'a', new: 'd' }],
      ['members', { hosts: [...'abd'] }],
    ])
      expect(scene.send(verb, body).error).toMatchObject({ code: 'log-newer', host: 'd' });
    const objectionTo = (verb: string) => checkHostCommand(scene.fleet.hosts.get('d'), verb, scene.context);
    expect([objectionTo('drain'), objectionTo('undrain')?.code]).toEqual([undefined, 'log-newer']);
    expect(codesOn(scene, 'd')).toEqual(['log-newer']);
    expect(scene.send('add', { hosts: ['e'] }).ok).toBe(true);
  },
);

test('its members are still looked after, and their cluster warns', () => {
  const scene = Scene.formed('abc');
  later(scene, 'c');
  expect(clusterView(scene.assessment).warnings).toMatchObject([{ code: 'log-newer', host: 'c' }]);
  scene.send('replace', { old: 'c', new: 'c' });
  expect(scene.run()).toContain('replace done');
});

test('it counts for a host that registers only afterwards, until that is forgotten', () => {
  const scene = new Scene('a');
  later(scene, 'b');
  expect(scene.send('form', { hosts: ['b'], awaitHosts: true }).error.code).toBe('log-newer');
  scene.boot('b');
  expect(codesOn(scene, 'b')).toEqual(['log-newer']);
  record(scene, 'b', 'forget');
  scene.boot('b');
  expect(codesOn(scene, 'b')).toEqual([]);
  expect(scene.send('form', { hosts: ['b'] }).ok).toBe(true);
});

test('a held host is silent because a later release has changed its access', () => {
  const scene = new Scene('a');
  scene.append(subjects.accessEvent('a'), { v: 1, id: 'x', at: AT, type: 'access.expired', name: 'a' });
  expect(codesOn(scene.powerOff('a'), 'a')).toEqual(['access-newer']);
});

test('later events spoil none that follow, copies of them change nothing, and a checkpoint keeps them', () => {
  const steps = fc.array(fc.constantFrom('later', 'copy', 'drain', 'undrain', 'forget', 'boot'), {
    maxLength: 20,
  });
  forAll(steps, (steps) => {
    const scene = new Scene('');
    const model = { listed: false, drained: false, restricted: false };
    for (const [index, step] of steps.entries()) {
      const copy = scene.log.find(({ body }) => body.includes('host.cordoned'));
      if (step === 'copy')
        copy && expect(scene.append(copy.subject, JSON.parse(copy.body)).kind).toBe('junk');
      else if (step === 'later') {
        later(scene, 'a');
        model.restricted = true;
      } else if (step === 'boot') {
        if (model.listed) continue;
        scene.boot('a', `10.0.1.${index}`);
        model.listed = true;
      } else if (record(scene, 'a', step)) {
        model.drained = step === 'drain';
        if (step === 'forget') Object.assign(model, { listed: false, restricted: false });
      }
      const saved = new Fleet();
      for (const part of JSON.parse(JSON.stringify(scene.fleet.parts()))) saved.restore(part);
      for (const fleet of [scene.fleet, saved]) {
        const { hosts, laterHostEvents } = fleet;
        const drained = hosts.get('a')?.drained ?? false;
        expect({ listed: hosts.has('a'), drained, restricted: laterHostEvents.has('a') }).toEqual(model);
        expect(fleet.hostEventCount('a')).toBe(scene.fleet.hostEventCount('a'));
      }
    }
  });
});
