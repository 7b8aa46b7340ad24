// Reads the AsyncAPI document into the types that a client needs, in a form that is the same for every language.
// A type's name comes from its place in the document, so that a new schema never renames another.

/** The part of JSON Schema that the document uses. */
interface Schema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  const?: unknown;
  default?: unknown;
  enum?: string[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: Schema | boolean;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
}

export interface Api {
  channels: Record<string, { address: string | null; messages: Record<string, unknown> }>;
  operations: Record<string, { action: string; summary: string; tags: { name: string }[] }>;
  components: { schemas: Record<string, Schema> };
}

export type Type =
  | { kind: 'string' | 'time' | 'integer' | 'number' | 'boolean' | 'any' }
  | { kind: 'enum' | 'struct'; name: string }
  | { kind: 'list' | 'map' | 'nullable'; of: Type }
  | { kind: 'union'; of: Type[] };

export interface Field {
  key: string;
  type: Type;
  required: boolean;
  /** Whether leaving the field out means the same as `false`. */
  defaultsToFalse: boolean;
}

export interface Struct {
  name: string;
  /** Continues a sentence that begins with the name. */
  doc: string;
  fields: Field[];
  command?: { target: 'cluster' | 'host'; verb: string };
  /** `decided` events come out of a cluster's decision. Some of them have the same `type` as an audit event. */
  event?: { types: string[]; decided: boolean };
}

export interface Model {
  enums: { name: string; values: string[] }[];
  /** Each struct comes after those that it holds. */
  structs: Struct[];
}

/** The answers that the clients return. Commands and events are found by their channels. */
const ANSWERS = ['Reason', 'Accepted', 'ClusterView', 'HostView', 'OperationView'];

export const splitWords = (text: string) =>
  text.split(/[^A-Za-z0-9]+|(?<=[a-z0-9])(?=[A-Z])/).filter(Boolean);
const pascal = (text: string) =>
  splitWords(text)
    .map((word) => word[0].toUpperCase() + word.slice(1))
    .join('');

const variantsOf = (schema: Schema): Schema[] =>
  (schema.oneOf ?? schema.anyOf)?.flatMap(variantsOf) ?? [schema];
const stringsOf = (schema: Schema) =>
  schema.enum ?? (typeof schema.const === 'string' ? [schema.const] : undefined);
const distinct = <T>(all: T[]) => [...new Map(all.map((it) => [JSON.stringify(it), it])).values()];

/** Makes one object of a union of objects. A variant from a later release then still fits. */
function mergeObjects(variants: Schema[]): Schema {
  const keys = distinct(variants.flatMap(({ properties }) => Object.keys(properties)));
  const choicesFor = (key: string) => distinct(variants.flatMap(({ properties }) => properties[key] ?? []));
  return {
    properties: Object.fromEntries(keys.map((key) => [key, { anyOf: choicesFor(key) }])),
    required: keys.filter((key) => variants.every(({ required }) => required?.includes(key))),
  };
}

class ModelBuilder {
  readonly model: Model = { enums: [], structs: [] };
  readonly #api: Api;
  readonly #referenced = new Map<string, Type>();
  readonly #names = new Set<string>();

  constructor(api: Api) {
    this.#api = api;
  }

  #claim(name: string) {
    if (this.#names.has(name)) throw new Error(`two types of the clients would be named ${name}`);
    this.#names.add(name);
    return name;
  }

  #resolve(schema: Schema): Schema {
    if (schema.allOf?.length === 1) return this.#resolve(schema.allOf[0]);
    return schema.$ref ? this.#resolve(this.#api.components.schemas[schema.$ref.split('/').at(-1)]) : schema;
  }

  addNamed(name: string): Type {
    if (!this.#referenced.has(name))
      this.#referenced.set(
        name,
        this.#typeOf(this.#api.components.schemas[name], name, `is the schema ${name}.`),
      );
    return this.#referenced.get(name);
  }

  #addStruct(schema: Schema, about: Omit<Struct, 'fields'>): Type {
    const name = this.#claim(about.name);
    const fields = Object.entries(schema.properties).map(([key, field]) => ({
      key,
      type: this.#typeOf(field, name + pascal(key), `is the type of "${key}" in ${name}.`),
      required: schema.required?.includes(key) ?? false,
      defaultsToFalse: field.default === false || field.const === true,
    }));
    this.model.structs.push({ ...about, fields });
    return { kind: 'struct', name };
  }

  #typeOfChoices(choices: Schema[], name: string, doc: string): Type {
    const present = choices.filter(({ type }) => type !== 'null');
    if (present.length < choices.length)
      return { kind: 'nullable', of: this.#typeOfChoices(present, name, doc) };
    if (choices.length === 1) return this.#typeOf(choices[0], name, doc);
    const resolved = choices.map((choice) => this.#resolve(choice));
    if (resolved.every(stringsOf))
      return this.#typeOf({ enum: distinct(resolved.flatMap(stringsOf)) }, name, doc);
    if (resolved.every(({ properties }) => properties))
      return this.#typeOf(mergeObjects(resolved), name, doc);
    const types = distinct(choices.map((choice) => this.#typeOf(choice, name, doc)));
    return types.length === 1 ? types[0] : { kind: 'union', of: types };
  }

  #typeOf(schema: Schema, name: string, doc: string): Type {
    const { $ref, type, allOf, additionalProperties: values } = schema;
    if ($ref) return this.addNamed($ref.split('/').at(-1));
    if (allOf?.length === 1) return this.#typeOf(allOf[0], name, doc);
    if (allOf) throw new Error(`${name} is an intersection, for which the clients have no type`);
    if (schema.oneOf || schema.anyOf) return this.#typeOfChoices(variantsOf(schema), name, doc);
    if (Array.isArray(type))
      return this.#typeOfChoices(
        type.map((one) => ({ ...schema, type: one })),
        name,
        doc,
      );
    if (schema.properties) return this.#addStruct(schema, { name, doc });
    if (schema.enum) {
      this.model.enums.push({ name: this.#claim(name), values: schema.enum });
      return { kind: 'enum', name };
    }
    if (type === 'array') return { kind: 'list', of: this.#typeOf(schema.items ?? {}, name, doc) };
    if (type === 'object')
      return { kind: 'map', of: this.#typeOf(typeof values === 'object' ? values : {}, name, doc) };
    if (schema.format === 'date-time') return { kind: 'time' };
    if (type === 'number' && Number.isInteger(schema.const)) return { kind: 'integer' };
    return { kind: (type ?? 'any') as 'string' | 'integer' | 'number' | 'boolean' | 'any' };
  }

  addCommand(id: string, summary: string) {
    const { address, messages } = this.#api.channels[id];
    const [, , placeholder, verb] = address.split('.');
    const target = placeholder === '{host}' ? 'host' : 'cluster';
    this.#addStruct(this.#api.components.schemas[Object.keys(messages)[0]], {
      name: `${target === 'host' ? 'Host' : ''}${pascal(verb)}Command`,
      doc: `is the command "${verb}" on a ${target}. ${summary}.`,
      command: { target, verb },
    });
  }

  /** Adds a struct for each shape of event on a channel. Readers get a decision as the events that it holds. */
  addEvents(id: string) {
    const channel = id.replace('event-', '');
    const message = this.#api.components.schemas[Object.keys(this.#api.channels[id].messages)[0]];
    const decided = channel === 'decision';
    for (const variant of variantsOf(this.#resolve(decided ? message.properties.events.items : message))) {
      const schema = this.#resolve(variant);
      const types = stringsOf(schema.properties.type);
      const stem = types.length > 1 ? types[0].split('.')[0] : types[0];
      this.#addStruct(schema, {
        name: `${decided || stem.startsWith(channel) ? '' : pascal(channel)}${pascal(stem)}Event`,
        doc: `is the data of ${types.length > 1 ? `the events "${stem}.*"` : `the event "${stem}"`}.`,
        event: { types, decided },
      });
    }
  }
}

export function readModel(api: Api): Model {
  const builder = new ModelBuilder(api);
  for (const name of ANSWERS) builder.addNamed(name);
  for (const [id, { action, summary, tags }] of Object.entries(api.operations)) {
    const tag = tags[0].name;
    if (tag === 'commands' && action === 'receive') builder.addCommand(id, summary);
    if (tag === 'events') builder.addEvents(id);
  }
  return builder.model;
}
