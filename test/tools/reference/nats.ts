import type { z } from 'zod';
import { commonFields } from '../../../shared/contracts/commands.ts';
import { SHARED } from './asyncapi.ts';
import { CHANNELS, type Channel, type Payload } from './asyncapi-channels.ts';
import { jsonSchemasOf } from './json-schema.ts';
import { code, generatedFrom, page, table } from './markdown.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const asSchema = (value: unknown): Schema => (typeof value === 'object' && value ? (value as Schema) : {});
const fieldsOf = (schema: Schema) =>
  Object.entries(schema.properties ?? {}).map(([name, field]) => ({
    name,
    field: asSchema(field),
    required: schema.required?.includes(name) ?? false,
  }));
const variantsOf = (schema: Schema) => (schema.oneOf ?? schema.anyOf ?? []).map(asSchema);
const isConstant = ({ field }: { field: Schema }) => typeof field.const === 'string';

/** A schema as a short phrase, in which a named type is a link. */
function describeType(schema: Schema): string {
  const variants = variantsOf(schema);
  if (schema.$ref) return `[${schema.$ref}](#${schema.$ref.toLowerCase()}-type)`;
  if (schema.allOf) return describeType(asSchema(schema.allOf[0]));
  if (schema.const !== undefined) return code(JSON.stringify(schema.const));
  if (schema.enum) return schema.enum.map((value) => code(JSON.stringify(value))).join(', ');
  if (variants.length > 0) return [...new Set(variants.map(describeType))].join(' or ');
  if (schema.type === 'array') return `list of ${describeType(asSchema(schema.items))}`;
  if (schema.properties) return `{ ${describeFields(fieldsOf(schema))} }`;
  if (schema.type === 'object') return `map of ${describeType(asSchema(schema.additionalProperties))}`;
  return schema.format === 'date-time' ? 'time' : [schema.type ?? 'any'].flat().join(' or ');
}

const describeFields = (fields: ReturnType<typeof fieldsOf>): string =>
  fields
    .map(({ name, field, required }) => `${code(required ? name : `${name}?`)}: ${describeType(field)}`)
    .join('; ');

/** An object as a table of its fields, a union of tagged objects as a table of its variants, and all else as a phrase. */
function describeSchema(schema: Schema, omitted: string[] = []): string {
  const variants = variantsOf(schema).map(fieldsOf);
  if (variants.length > 0 && variants.every((fields) => fields.some(isConstant))) {
    const rows = variants.map((fields) => [
      describeFields(fields.filter(isConstant)),
      describeFields(fields.filter((it) => !isConstant(it))),
    ]);
    return table(['Variant', 'Other fields'], rows);
  }
  if (!schema.properties)
    return `Type: ${describeType(schema)}${schema.pattern ? `, matching ${code(schema.pattern)}` : ''}.`;
  const rows = fieldsOf(schema)
    .filter(({ name }) => !omitted.includes(name))
    .map(({ name, field, required }) => {
      const optional =
        field.default === undefined ? 'optional' : `default ${code(JSON.stringify(field.default))}`;
      return [code(name), describeType(field), required ? 'required' : optional];
    });
  return rows.length > 0 ? table(['Field', 'Type', 'Presence'], rows) : 'The body has no fields of its own.';
}

/** The JSON Schema of a message, which refers to the named types. */
function schemaOf(payload: z.ZodType): Schema {
  const name = Object.keys(SHARED).find((it) => SHARED[it] === payload);
  return name ? { $ref: name } : asSchema(jsonSchemasOf({ ...SHARED, payload }, '').payload);
}

const describeReply = (reply: Payload) =>
  typeof reply === 'string' ? `Reply, as raw bytes: ${reply}` : `Reply: ${describeType(schemaOf(reply))}.`;

const channelSection = ({ address, summary, message, reply }: Channel, omitted: string[]) => [
  `### ${code(address)}`,
  summary.replace(/\.?$/, '.'),
  typeof message === 'string' ? `The body is raw: ${message}` : describeSchema(schemaOf(message), omitted),
  reply !== undefined && describeReply(reply),
];

export function natsPage(): string {
  const common = Object.keys(commonFields);
  return page([
    '# NATS messages',
    generatedFrom('the zod schemas and shared/operations/index.ts'),
    'This page lists every public subject with its fields. [Using NATS](nats.md) says what the fields mean. A `?` marks an optional field, and any request can also be answered with [Refused](#refused-type).',
    ...Object.entries(CHANNELS).flatMap(([group, channels]) => [
      `## ${group.replace(/^./, (first) => first.toUpperCase())}`,
      group === 'commands' &&
        `Every command also takes these optional fields: ${common.map(code).join(', ')}.`,
      ...channels.flatMap((channel) => channelSection(channel, group === 'commands' ? common : [])),
    ]),
    '## Types',
    ...Object.entries(jsonSchemasOf(SHARED, ''))
      .toSorted(([a], [b]) => a.localeCompare(b, 'en'))
      .flatMap(([name, schema]) => [`### ${name} type`, describeSchema(asSchema(schema))]),
  ]);
}
