import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { pathToFileURL } from 'node:url';
import { fail, root } from './project.mjs';

/** @type {NodeJS.Signals[]} */
const STOP_SIGNALS = ['SIGINT', 'SIGTERM'];

/** npm repeats a signal within milliseconds; a person's second Ctrl-C comes later than this. */
const ECHO_WINDOW_MS = 300;

/**
 * Runs a tool with its output on stderr. A signal stops the tool first, so that it does not outlive us.
 * @param {string} tool
 * @param {string[]} args
 */
export async function runTool(tool, args) {
  const child = spawn(tool, args, { cwd: root, stdio: ['ignore', 2, 2] });
  /** @type {NodeJS.Signals | undefined} */
  let stoppedBy;
  const forward = (/** @type {NodeJS.Signals} */ signal) => {
    stoppedBy = signal;
    child.kill(signal);
  };
  for (const signal of STOP_SIGNALS) process.on(signal, forward);
  const [code] = await once(child, 'exit');
  for (const signal of STOP_SIGNALS) process.off(signal, forward);
  if (stoppedBy) process.exit(128 + constants.signals[stoppedBy]);
  if (code !== 0) fail(`Failed: ${tool} ${args.join(' ')}`);
}

/**
 * Runs a program in this very process, so that its signals and exit code are its own and npm waits for its
 * clean-up. For the same reason package.json says `exec node`: a shell in between would die of the signal.
 * @param {string} file
 * @param {string[]} args
 */
export async function become(file, args) {
  process.argv = [process.execPath, file, ...args];
  if (process.env.npm_lifecycle_event) dropEchoedSignals();
  await import(pathToFileURL(file).href);
}

/**
 * Under npm one Ctrl-C arrives twice: from the terminal, and passed on by npm. A program would take the
 * second to mean "stop now" and skip its clean-up.
 */
function dropEchoedSignals() {
  /** @type {NodeJS.EventEmitter} */
  const emitter = process;
  const emit = emitter.emit.bind(process);
  const recent = new Set();
  emitter.emit = (event, ...args) => {
    const signal = STOP_SIGNALS.find((name) => name === event);
    if (!signal) return emit(event, ...args);
    if (recent.has(signal)) return true;
    recent.add(signal);
    // Without a listener the echo would kill a program that listened only `once`.
    const hold = () => undefined;
    process.on(signal, hold);
    const release = () => {
      recent.delete(signal);
      process.off(signal, hold);
    };
    // By way of setImmediate, an echo that waited behind blocking work is still read first.
    setTimeout(() => setImmediate(release), ECHO_WINDOW_MS).unref();
    return emit(event, ...args);
  };
}
