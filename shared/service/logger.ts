import pino, { type Logger } from 'pino';
import { errnoCode, UsageError } from '../contracts/errors.ts';
import { quote } from '../contracts/parse.ts';
import { isDiskFull } from '../runtime/files.ts';
import { colorsFor, escapeControls, isLive } from '../terminal/print.ts';

const LEVEL_COLOURS = { debug: 'dim', info: 'green', warn: 'yellow', error: 'red' } as const;

/** How much output is buffered while it cannot be written. Further lines are dropped. */
const BACKLOG_BYTES = 1024 ** 2;

interface Line {
  level: keyof typeof LEVEL_COLOURS;
  time: string;
  msg: string;
  service?: string;
  cluster?: string;
  host?: string;
  hint?: string;
  err?: { stack?: string };
}

function formatLine(json: string): string {
  const colors = colorsFor(process.stderr);
  const { level, time, msg, service, cluster, host, hint, err }: Line = JSON.parse(json);
  const about = [service, [cluster, host].filter(Boolean).join('/')].filter(Boolean).join(' ');
  const head = `${colors.dim(time.slice(11, 23))} ${colors[LEVEL_COLOURS[level]](level.padEnd(5))} ${about && `${about}: `}${escapeControls(msg)}`;
  const more = [...(hint ? [hint] : []), ...(err?.stack?.split('\n') ?? [])];
  return `${[head, ...more.map((line) => colors.dim(`  ${escapeControls(line)}`))].join('\n')}\n`;
}

function readLogLevel(): string {
  const text = process.env.QUORATE_LOG_LEVEL || 'info';
  const levels = Object.keys(LEVEL_COLOURS);
  if (levels.includes(text.toLowerCase())) return text.toLowerCase();
  throw new UsageError(`QUORATE_LOG_LEVEL=${quote(text)} is invalid`, `Give one of ${levels.join(', ')}.`);
}

/** Logs to a file or to stderr: JSON, or readable lines on a terminal. */
export function createLogger({ json, file }: { json?: boolean | undefined; file?: string }): Logger {
  const options = {
    base: undefined,
    level: readLogLevel(),
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  if (file === undefined && !json && isLive(process.stderr)) {
    return pino(options, { write: (line) => process.stderr.write(formatLine(line)) });
  }
  const destination = pino.destination({ dest: file ?? 2, sync: true, maxLength: BACKLOG_BYTES });
  // A full disk must not stop the service. Lines are buffered, and written with the first line that finds room.
  destination.on('error', (error) => {
    if (!isDiskFull(error) && errnoCode(error) !== 'EPIPE') throw error;
  });
  // Only a write makes pino try again, and a full buffer accepts only an empty write.
  destination.on('drop', () => destination.write(''));
  return pino(options, destination);
}
