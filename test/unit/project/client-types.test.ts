import { expect, test } from 'vitest';
import { clientTypes } from '../../tools/client-types/index.ts';
import { PUBLISHED } from '../../tools/reference/published.ts';

const generate = (change: (schemas) => void) => {
  const api = JSON.parse(PUBLISHED['schemas/asyncapi.json']);
  change(api.components.schemas);
  return Object.values(clientTypes(JSON.stringify(api)));
};
const addEvent = (type: string, properties: object) => (schemas) =>
  schemas.ClusterEvent.oneOf.unshift({
    type: 'object',
    properties: { type: { type: 'string', const: type }, ...properties },
    required: ['type'],
  });

test('a new event adds to the types of both clients, and renames none', () => {
  const namesIn = (text: string) => text.match(/^(type|class) \w+/gm);
  const before = generate(Boolean);
  const after = generate(
    addEvent('rack.moved', { to: { type: 'object', properties: { row: { type: 'integer' } } } }),
  );
  for (const [index, text] of after.entries()) {
    const added = namesIn(text).filter((name) => !namesIn(before[index]).includes(name));
    expect(added.map((name) => name.split(' ')[1])).toEqual(['RackMovedEventTo', 'RackMovedEvent']);
    expect(namesIn(text)).toEqual(expect.arrayContaining(namesIn(before[index])));
  }
});

test('a schema that the clients would get wrong stops the generator', () => {
  expect(() => generate(addEvent('cluster.paused', {}))).toThrow('would be named ClusterPausedEvent');
  expect(() => generate(addEvent('rack.moved', { rack_id: { type: 'string' } }))).toThrow(
    'not in camel case',
  );
});
