import { type Command, InvalidArgumentError, type Option } from 'commander';
import { quote } from '../../shared/contracts/parse.ts';

/** The commands that unit files and containers configure through the environment. */
const SERVICE_COMMANDS = ['server', 'agent'];

const HELP = `
A flag beats its variable, and an empty variable counts as unset. A switch takes true or false.
Separate the values of a flag that may be repeated with commas.`;

const variableName = (option: Option): string =>
  `QUORATE_${option.name().toUpperCase().replaceAll('-', '_')}`;

function parseSwitch(text: string): boolean {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  if (/^(false|no|off|0)$/i.test(text)) return false;
  throw new InvalidArgumentError('Give true or false.');
}

/** Parses a variable's text as its flag would. */
function parseVariable(option: Option, text: string): unknown {
  if (!option.required) return parseSwitch(text) !== option.negate;
  // Commander does not mark repeatable flags, so this relies on the help text.
  const repeats = option.description.includes('may be repeated');
  const pieces = repeats ? text.split(',').flatMap((it) => it.trim() || []) : [text];
  let value: unknown;
  for (const piece of pieces) value = option.parseArg ? option.parseArg(piece, value) : piece;
  return value;
}

function applyVariable(service: Command, option: Option): void {
  const [key, name] = [option.attributeName(), variableName(option)];
  const text = process.env[name];
  if (text === undefined || service.getOptionValueSource(key) === 'cli') return;
  try {
    if (text !== '') service.setOptionValueWithSource(key, parseVariable(option, text), 'env');
    else if (service.getOptionValueSource(key) === 'env')
      service.setOptionValueWithSource(key, option.defaultValue, 'default');
  } catch (error) {
    if (!(error instanceof InvalidArgumentError)) throw error;
    service.error(`error: ${name}=${quote(text)} is invalid. ${error.message}`);
  }
}

/**
 * Gives each flag of these commands an environment variable. Commander only lists them in the help, because it would
 * read `false` as true, an empty text as a value, and a list as one item.
 */
export function withEnvVariables(program: Command): Command {
  for (const service of program.commands.filter((it) => SERVICE_COMMANDS.includes(it.name()))) {
    const mandatory = service.options.filter((option) => option.mandatory);
    for (const option of service.options) option.env(variableName(option)).makeOptionMandatory(false);
    service.addHelpText('after', HELP).hook('preAction', (_, running) => {
      // A subcommand reads only the variables of its own flags, so that a mistake in another cannot fail `agent stop`.
      for (const option of service.options) {
        if (!running.options.some(({ long }) => long === option.long)) continue;
        applyVariable(service, option);
        if (mandatory.includes(option) && service.getOptionValue(option.attributeName()) === undefined)
          service.error(`error: required option '${option.flags}' not specified, nor ${option.envVar} set`);
      }
    });
  }
  return program;
}
