import { CommanderError } from 'commander';
import { DetailedError, errnoCode, QuorateError } from '../../shared/contracts/errors.ts';
import { ignore } from '../../shared/runtime/ignore.ts';
import { colorsFor, printJson, printToStderr, reasonLines } from '../../shared/terminal/print.ts';
import { CHECK_UNKNOWN, printCheckFailure } from './commands/check.ts';
import { EXIT, errorExitCode } from './exit.ts';
import { explainSystemError } from './output/system-error.ts';
import { createProgram, moveCommandFirst } from './program.ts';

/** These may leave a connection to a frozen etcd or bus, which never closes and would keep the process alive. */
const EXITING_COMMANDS = ['dev', 'server', 'agent', 'proxy', '__complete'];

function reportError(error: unknown, json: boolean): number {
  if (error instanceof CommanderError) {
    // Commander has already printed its message, or the requested help.
    if (error.exitCode === 0) return EXIT.done;
    if (json)
      printJson({
        ok: false,
        error: { code: 'usage', message: error.message.replace(/^error: /, ''), hint: 'See --help.' },
      });
    return EXIT.usage;
  }
  const known = error instanceof QuorateError ? error : new QuorateError(explainSystemError(error));
  const colors = colorsFor(process.stderr);
  const waitEnded = known.code === 'timeout' || known.code === 'interrupted';
  printToStderr(...reasonLines(waitEnded ? '' : `${colors.red('error:')} `, known, colors));
  // These errors come from bugs, and a bug report needs the stack.
  if (error instanceof TypeError || error instanceof RangeError) printToStderr(error.stack ?? '');
  if (json) printJson({ ok: false, error: known, ...(known instanceof DetailedError ? known.details : {}) });
  return errorExitCode(known);
}

/** Runs a command line, and turns its outcome into output and an exit code. */
export async function run(commandLine: string[]): Promise<void> {
  const program = createProgram();
  const args = moveCommandFirst(program, commandLine);
  const commandName = args.find((word) => program.commands.some((it) => it.name() === word)) ?? '';
  // A monitoring system reads exit codes 1 and 2 as the cluster's health, so a failure of `check` must not use them.
  const isCheck = commandName === 'check';

  function fail(error: unknown): void {
    const json = args.includes('--json') || program.commands.some((it) => it.opts().json);
    const showedHelp = error instanceof CommanderError && error.exitCode === 0;
    if (isCheck && !showedHelp && !json) printCheckFailure(error);
    else process.exitCode = reportError(error, json);
    if (isCheck && !showedHelp) process.exitCode = CHECK_UNKNOWN;
  }

  process.stdout.on('error', (error) => {
    // It is no error if a reader such as `head` closes the pipe early.
    if (errnoCode(error) === 'EPIPE') process.exit(isCheck ? process.exitCode : EXIT.done);
    process.exit(isCheck ? CHECK_UNKNOWN : EXIT.failed);
  });
  // A closed terminal must not crash a service in the middle of its shutdown.
  process.stderr.on('error', ignore);
  if (isCheck) {
    process.on('uncaughtException', (error) => {
      fail(error);
      process.exit();
    });
  }

  await program.parseAsync(args, { from: 'user' }).catch(fail);

  if (EXITING_COMMANDS.includes(commandName)) {
    for (const stream of [process.stdout, process.stderr])
      await new Promise((done) => stream.write('', done));
    process.exit();
  }
}
