import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';

const load = (name: string) => JSON.parse(readFileSync(`schemas/${name}`, 'utf8'));

export const asyncApi = load('asyncapi.json');

const ajv = new Ajv({ strict: false, formats: { 'date-time': /^\d{4}-\d\d-\d\dT.+(Z|[+-]\d\d:\d\d)$/ } })
  .addSchema(asyncApi, 'api')
  .addSchema(load('cluster-file.schema.json'), 'file');

/** Validates a document of a cluster file against the published schema, and returns the errors. */
export const faultsInFile = (document: unknown) => (ajv.validate('file', document) ? [] : ajv.errors);

const follow = ({ $ref }) =>
  $ref
    .split('/')
    .slice(1)
    .reduce((at, key) => at[key], asyncApi);

/** Validates a message on a subject, or the reply to one, against the AsyncAPI description, and returns the errors. */
export function faultsOn(subject: string, message: unknown, part: 'message' | 'reply' = 'message') {
  const fits = (address: string) => new RegExp(`^${address.replace(/\{\w+\}/g, '[^.]+')}$`).test(subject);
  const operation = Object.values(asyncApi.operations).find(({ channel }) => fits(follow(channel).address));
  if (!operation) return [`no channel has ${subject}`];
  const faults = (part === 'reply' ? operation.reply : operation).messages.map((it) =>
    ajv.validate(`api${follow(follow(it)).payload.$ref}`, message) ? [] : ajv.errors,
  );
  return faults.some((it) => it.length === 0) ? [] : faults.flat();
}
