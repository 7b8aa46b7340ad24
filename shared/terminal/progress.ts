import { createLogUpdate } from 'log-update';
import type { Reason } from '../contracts/errors.ts';
import type { OperationView } from '../contracts/views.ts';
import { bytes } from '../runtime/words.ts';
import {
  type Colors,
  colorsFor,
  escapeControls,
  isLive,
  printToStderr,
  reasonLines,
  table,
  toned,
} from './print.ts';

type Member = OperationView['members'][number];

interface Progress {
  show(operation: OperationView): void;
  outage(reason: Reason): void;
  end(): void;
}

/** A wait that ends sooner than this is not printed. */
const LINE_DELAY_MS = 1000;
/** How often plain output repeats a continuing wait whose figures have changed. */
const REPEAT_MS = 5000;
/** A hint waits this long. A restarting member is briefly unreachable, and advice about that would only alarm. */
const HINT_DELAY_MS = 3000;
const REDRAW_MS = 100;

export const memberLabel = ({ cluster, host }: Member, { clusters }: OperationView): string =>
  clusters.length > 1 ? `${cluster}/${host}` : host;

/** In these operations every member is a voter before and after its step, so its stage does not show the progress. */
const REPLACES_PROCESSES = ['restart', 'upgrade', 'downgrade', 'restore', 'recover'];

/** What an operation that leaves no trace in a member's stage has done to it, once the member has had its turn. */
function describeTurn({ hadTurn }: Member, { kind }: OperationView): string | undefined {
  const turns: Record<string, string> = {
    defrag: 'defragmented',
    import: 'taken over',
    cancel: 'with its old supervisor',
  };
  return hadTurn && Object.hasOwn(turns, kind) ? turns[kind] : undefined;
}

/** A wait keeps its identity while only the figures in its message change. */
const waitKey = ({ code, host }: Reason): string => `${code} ${host}`;

/** Builds a member's row in the live table. */
function memberRow(member: Member, operation: OperationView, sinceSeq: number, colors: Colors): string[] {
  const untouched =
    REPLACES_PROCESSES.includes(operation.kind) && member.history.every(({ seq }) => seq <= sinceSeq);
  const remarks = [
    ...(['upgrade', 'downgrade'].includes(operation.kind) && member.version
      ? [escapeControls(member.version)]
      : []),
    ...(member.witness ? ['witness'] : []),
    ...[describeTurn(member, operation) ?? []].flat(),
    ...(untouched && operation.state !== 'done' ? ['as before'] : []),
  ];
  const remark = remarks.join(', ');
  return [` ${memberLabel(member, operation)}`, toned(member.stage, colors), remark && colors.dim(remark)];
}

const OUTAGE_HINT = 'The operation is in the log and is not lost. Still waiting.';

/** Prints one line for each stage that a member reaches, and for each reason that delays the operation. */
function plainProgress(sinceSeq: number): Progress {
  const colors = colorsFor(process.stderr);
  const waits = new Map<string, { reason: Reason; dueAt: number; said?: string }>();
  const hadTurn = new Set<string>();
  let printedSeq = sinceSeq;

  function printWaits(): void {
    const now = performance.now();
    for (const wait of waits.values()) {
      if (now < wait.dueAt || wait.said === wait.reason.message) continue;
      printToStderr(
        ...reasonLines('waiting: ', wait.said ? { ...wait.reason, hint: '' } : wait.reason, colors),
      );
      Object.assign(wait, { said: wait.reason.message, dueAt: now + REPEAT_MS });
    }
  }
  function waitFor(reasons: Reason[]): void {
    const current = new Map(reasons.map((reason) => [waitKey(reason), reason]));
    for (const key of waits.keys()) if (!current.has(key)) waits.delete(key);
    for (const [key, reason] of current)
      waits.set(key, { dueAt: performance.now() + LINE_DELAY_MS, ...waits.get(key), reason });
  }

  const timer = setInterval(printWaits, LINE_DELAY_MS / 4);
  return {
    show(operation) {
      const reached = operation.members
        .flatMap((member) =>
          member.history.map((milestone) => ({ ...milestone, label: memberLabel(member, operation) })),
        )
        .filter(({ seq }) => seq > printedSeq)
        .sort((a, b) => a.seq - b.seq);
      printToStderr(
        ...reached.map(
          ({ label, stage, reason }) =>
            `${label}: ${stage}${reason ? ` (${escapeControls(reason.message)})` : ''}`,
        ),
      );
      printedSeq = reached.at(-1)?.seq ?? printedSeq;
      for (const member of operation.members) {
        const turn = describeTurn(member, operation);
        if (turn && !hadTurn.has(member.host)) printToStderr(`${member.host}: ${turn}`);
        if (turn) hadTurn.add(member.host);
      }
      waitFor(operation.waitingFor);
    },
    outage: (reason) => waitFor([{ ...reason, hint: OUTAGE_HINT }]),
    end: () => clearInterval(timer),
  };
}

/** Draws a table of the members, and redraws it in place. */
function liveProgress(sinceSeq: number): Progress {
  const colors = colorsFor(process.stderr);
  const draw = createLogUpdate(process.stderr);
  const startedAt = performance.now();
  let latest: OperationView | undefined;
  let changedAt = startedAt;
  let trouble: Reason | undefined;
  let waitsSince = new Map<string, number>();

  function needsHint(wait: Reason): boolean {
    if (wait.hint.startsWith('Nothing to do')) return false;
    const lastedMs = performance.now() - (waitsSince.get(waitKey(wait)) ?? -Infinity);
    return latest?.state === 'blocked' || lastedMs > HINT_DELAY_MS;
  }

  function render(): void {
    const operation = latest;
    const rows = operation?.members.map((member) => memberRow(member, operation, sinceSeq, colors));
    // The controller is always about to record something, so that wait is shown only if nothing has changed lately.
    const stalled = performance.now() - changedAt > LINE_DELAY_MS;
    const waits = trouble
      ? [trouble]
      : (operation?.waitingFor.filter(({ code }) => stalled || code !== 'controller-due') ?? []);
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
    const title = operation
      ? `${operation.kind} ${operation.clusters.join(', ')}: ${toned(operation.state, colors)}`
      : 'recorded';
    const shown = waits.map((wait) => (needsHint(wait) ? wait : { ...wait, hint: '' }));
    draw(
      [
        `${title} ${colors.dim(`${seconds} s`)}`,
        ...table(rows ?? []),
        ...shown.flatMap((wait) => reasonLines(' - ', wait, colors)),
      ].join('\n'),
    );
  }

  const timer = setInterval(render, REDRAW_MS);
  return {
    show(operation) {
      latest = operation;
      changedAt = performance.now();
      waitsSince = new Map(
        operation.waitingFor.map(waitKey).map((key) => [key, waitsSince.get(key) ?? changedAt]),
      );
      trouble = undefined;
      render();
    },
    outage(reason) {
      trouble = { ...reason, hint: OUTAGE_HINT };
    },
    end() {
      clearInterval(timer);
      draw.done();
    },
  };
}

/** Shows an operation on stderr. A pipe, or a terminal with no size, gets a line for each stage after `sinceSeq`. */
export const createProgress = (sinceSeq: number): Progress =>
  isLive(process.stderr) && process.stderr.rows > 0 && process.stderr.columns > 0
    ? liveProgress(sinceSeq)
    : plainProgress(sinceSeq);

/** Shows one changing line on a terminal, and otherwise a line every few seconds. A short wait prints nothing there. */
export function lineProgress(): { show(line: () => string): void; end(): void } {
  const live = isLive(process.stderr);
  let dueAt = performance.now() + (live ? 0 : LINE_DELAY_MS);
  const wipe = '\r\u001b[K';
  return {
    show(line) {
      if (performance.now() < dueAt) return;
      dueAt = performance.now() + (live ? REDRAW_MS : REPEAT_MS);
      const text = escapeControls(line());
      process.stderr.write(
        live ? `${wipe}${text.slice(0, process.stderr.columns - 1 || undefined)}` : `${text}\n`,
      );
    },
    end: () => void (live && process.stderr.write(wipe)),
  };
}

export function transferProgress(what: string): { show(done: number, total: number): void; end(): void } {
  const { show, end } = lineProgress();
  return { show: (done, total) => show(() => `${what}: ${bytes(done)} of ${bytes(total)}`), end };
}

/** Runs a request that the server may work on for long, and shows what it is doing meanwhile. */
export function withWorkProgress<T>(request: (onWork: (progress: Reason) => void) => Promise<T>): Promise<T> {
  const { show, end } = lineProgress();
  return request(({ message }) => show(() => message)).finally(end);
}
