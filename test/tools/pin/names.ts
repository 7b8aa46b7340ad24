import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Command } from 'commander';
import ts from 'typescript';
import { CHECK_STATES } from '../../../services/cli/commands/check.ts';
import { EXIT } from '../../../services/cli/exit.ts';
import { createProgram } from '../../../services/cli/program.ts';
import { GAUGES } from '../../../services/projector/http/metrics.ts';
import { STREAM } from '../../../shared/contracts/subjects.ts';
import { Scene } from '../../support/scene.ts';
import { serveScene } from '../../support/served-scene.ts';
import { PUBLISHED } from '../reference/published.ts';
import { reasonCodes } from '../reference/reasons.ts';

/** A public name, and the place where it is found. Only the place may contain a space. */
export type Named = [place: string, name: string];

const at = (place: string, names: unknown[]): Named[] => names.map((name) => [place, `${name}`]);

function commandNames(command: Command, path: string): Named[] {
  const flags = command.options.flatMap(({ long, short, envVar, argChoices = [] }) => [
    ...[long, short, envVar].filter(Boolean),
    ...argChoices.map((choice) => `${long}=${choice}`),
  ]);
  return [
    ...at(path, [...flags, ...command.commands.flatMap((it) => [it.name(), ...it.aliases()])]),
    ...command.commands.flatMap((it) => commandNames(it, `${path} ${it.name()}`)),
  ];
}

const resolved = (document, node) =>
  node.$ref
    ? resolved(
        document,
        node.$ref
          .split('/')
          .slice(1)
          .reduce((it, key) => it[key], document),
      )
    : node;

/**
 * Lists a schema's fields and fixed values by path, so that it does not matter how the schema is split into
 * definitions.
 */
export function ofSchema(document, node, path: string): Named[] {
  const schema = resolved(document, node);
  const { properties = {}, items, additionalProperties, anyOf = [], oneOf = [], allOf = [] } = schema;
  const values = [...(schema.enum ?? []), ...('const' in schema ? [schema.const] : [])];
  const below: [unknown, string][] = [
    ...Object.entries(properties).map(([name, it]): [unknown, string] => [it, `.${name}`]),
    ...[...anyOf, ...oneOf, ...allOf].map((it): [unknown, string] => [it, '']),
    [items, '[]'],
    [additionalProperties, '.*'],
  ];
  return [
    ...at(path, [...Object.keys(properties), ...values.map((value) => `=${encodeURI(value)}`)]),
    ...below.flatMap(([it, step]) => (typeof it === 'object' ? ofSchema(document, it, path + step) : [])),
  ];
}

function subjectNames(): Named[] {
  const api = JSON.parse(PUBLISHED['schemas/asyncapi.json']);
  const ofMessages = (messages, path: string) =>
    messages.flatMap((it) => ofSchema(api, resolved(api, it).payload ?? {}, path));
  return Object.values<{ channel; messages; reply? }>(api.operations).flatMap(
    ({ channel, messages, reply }) => {
      // Some subjects are handed out in a reply, and have no address of their own.
      const subject = resolved(api, channel).address ?? channel.$ref.split('/').at(-1);
      return [
        ...at('subjects', [subject]),
        ...ofMessages(messages, `${subject} body`),
        ...ofMessages(reply?.messages ?? [], `${subject} reply`),
      ];
    },
  );
}

async function routeNames(): Promise<Named[]> {
  const routes: string[] = [];
  const listen = ({ fastify }) =>
    fastify.addHook(
      'onRoute',
      ({ method, url }) => method === 'GET' && routes.push(url.replace(/:\w+/g, '*')),
    );
  subscribe('fastify.initialization', listen);
  await serveScene(Scene.formed('a')).finally(() => unsubscribe('fastify.initialization', listen));
  return at('GET', routes);
}

/** Lists what the SDK exports, including types, and the public members of each export. */
export function sdkNames(): Named[] {
  const entry = 'shared/sdk/index.ts';
  const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
  const program = ts.createProgram(
    [entry],
    ts.convertCompilerOptionsFromJson(config.compilerOptions, '.').options,
  );
  const checker = program.getTypeChecker();
  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)));
  const isOurs = ({ name, declarations = [] }: ts.Symbol) =>
    !/^(#|__)/.test(name) && !declarations.some((it) => it.getSourceFile().fileName.includes('node_modules'));
  return exported.flatMap((alias) => {
    const members = checker.getDeclaredTypeOfSymbol(checker.getAliasedSymbol(alias)).getProperties();
    return [
      ...at('sdk', [alias.name]),
      ...at(
        `sdk ${alias.name}`,
        members.filter(isOurs).map(({ name }) => name),
      ),
    ];
  });
}

/** Lists every name of the public contract in the current source. */
export async function publicNames(): Promise<Named[]> {
  const file = JSON.parse(PUBLISHED['schemas/cluster-file.schema.json']);
  return [
    ...commandNames(createProgram(), 'quorate'),
    ...at(
      'exit codes',
      Object.entries(EXIT).map((it) => it.join('=')),
    ),
    ...at(
      'exit codes of check',
      CHECK_STATES.map((state, code) => `${state}=${code}`),
    ),
    ...ofSchema(file, file, 'cluster file'),
    ...at('streams', [STREAM]),
    ...subjectNames(),
    ...(await routeNames()),
    ...at('metrics', Object.keys(GAUGES)),
    ...Object.entries(GAUGES).flatMap(([name, [labels]]) => at(`metric ${name}`, [...labels])),
    ...sdkNames(),
    ...at('reason codes', reasonCodes()),
  ];
}
