import { CommanderError } from 'commander';
import { errnoOf, messageOf, QuorateError } from '../../shared/contracts/errors.ts';
import { DetailedError, EXIT, exitCodeOf } from './exit.ts';
import { createProgram, withCommandFirst } from './program.ts';
import { colorsFor, printAside, printJson, reasonLines } from './terminal.ts';

function report(error: unknown, json: boolean): number {
  if (error instanceof CommanderError) {
    // It has printed its own message, or the help that was asked for.
    if (error.exitCode === 0) return EXIT.done;
    if (json)
      printJson({
        ok: false,
        error: { code: 'usage', message: error.message.replace(/^error: /, ''), hint: 'See --help.' },
      });
    return EXIT.usage;
  }
  const known =
    error instanceof QuorateError
      ? error
      : new QuorateError({ code: 'failed', message: messageOf(error), hint: '' });
  const colors = colorsFor(process.stderr);
  const waitEnded = known.code === 'timeout' || known.code === 'interrupted';
  printAside(...reasonLines(waitEnded ? '' : `${colors.red('error:')} `, known, colors));
  // These come from a bug, not from the user or the machine, and the stack is what a report of it needs.
  if (error instanceof TypeError || error instanceof RangeError) printAside(error.stack ?? '');
  if (json) printJson({ ok: false, error: known, ...(known instanceof DetailedError ? known.details : {}) });
  return exitCodeOf(known);
}

// A reader such as `head` that has seen enough is no error.
process.stdout.on('error', (error) => process.exit(errnoOf(error) === 'EPIPE' ? EXIT.done : EXIT.failed));
// Nor must a closed terminal stop a service in the middle of its shutdown.
process.stderr.on('error', Boolean);

const args = withCommandFirst(process.argv.slice(2));
try {
  await createProgram().parseAsync(args, { from: 'user' });
} catch (error) {
  process.exitCode = report(error, args.includes('--json'));
}
