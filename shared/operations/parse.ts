import { refuse } from '../contracts/errors.ts';
import { Name } from '../contracts/names.ts';
import { type Parsed, parseBody, parseValue, quote } from '../contracts/parse.ts';
import type { CommandDefinition } from './command-definition.ts';
import {
  CLUSTER_COMMANDS,
  type ClusterCommand,
  type CommandIn,
  HOST_COMMANDS,
  type HostCommand,
} from './index.ts';

function parseCommand<Commands extends Record<string, CommandDefinition>>(
  commands: Commands,
  kind: string,
  subject: string,
  text: string,
) {
  const tokens = subject.split('.').slice(2);
  // Everything before the verb is taken as the name, so that a name with a dot is reported as an invalid name.
  const verb = tokens.length > 1 ? (tokens.pop() ?? '') : '';
  const target = parseValue(Name, tokens.join('.'), kind);
  if (!target.ok) return target;
  const schema = Object.hasOwn(commands, verb) ? commands[verb]?.body : undefined;
  if (!schema) {
    return refuse({
      code: 'unknown-verb',
      message: `verb: ${quote(verb)} is not a command on a ${kind}`,
      hint: `End the subject with one of: ${Object.keys(commands).join(', ')}.`,
    });
  }
  const body = parseBody(schema, text);
  if (!body.ok) return body;
  return {
    ok: true as const,
    value: { verb, target: target.value, body: body.value } as CommandIn<Commands>,
  };
}

export const parseClusterCommand = (subject: string, body: string): Parsed<ClusterCommand> =>
  parseCommand(CLUSTER_COMMANDS, 'cluster', subject, body);

export const parseHostCommand = (subject: string, body: string): Parsed<HostCommand> =>
  parseCommand(HOST_COMMANDS, 'host', subject, body);
