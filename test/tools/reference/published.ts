import manifest from '../../../package.json' with { type: 'json' };
import { clientTypes } from '../client-types/index.ts';
import { asyncApi } from './asyncapi.ts';
import { cliPage } from './cli.ts';
import { clusterFileSchema } from './json-schema.ts';
import { natsPage } from './nats.ts';
import { reasonsPage } from './reasons.ts';

const WIDTH = 120;

/** Indented JSON in which whatever fits on a line has one, and so a field of a message is mostly one line. */
function laidOut(value: unknown, indent = '', label = ''): string {
  const flat = JSON.stringify(value, null, 1).replace(/\n */g, ' ');
  const line = indent + label + flat;
  if (line.length < WIDTH || typeof value !== 'object' || !value) return line;
  const inner = Object.entries(value).map(([key, it]) =>
    laidOut(it, `${indent}  `, Array.isArray(value) ? '' : `${JSON.stringify(key)}: `),
  );
  return `${indent}${label}${flat[0]}\n${inner.join(',\n')}\n${indent}${flat.at(-1)}`;
}

const textOf = (document: object) => `${laidOut(JSON.parse(JSON.stringify(document)))}\n`;

const asyncApiText = textOf(asyncApi(manifest.version));

/** What each generated file should hold. */
export const PUBLISHED = {
  'schemas/cluster-file.schema.json': textOf(clusterFileSchema()),
  'schemas/asyncapi.json': asyncApiText,
  'docs/cli-commands.md': cliPage(),
  'docs/nats-messages.md': natsPage(),
  'docs/reasons.md': reasonsPage(),
  ...clientTypes(asyncApiText),
};
