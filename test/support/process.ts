import { spawn } from 'node:child_process';
import { until } from './until.ts';

export interface Result {
  code: number | null;
  signal: string | null;
  stdout: string;
  stderr: string;
}

/** A child process of a test, with what it has printed so far. */
export class Child {
  stdout = '';
  stderr = '';
  running = true;
  readonly pid: number;
  readonly exited: Promise<Result>;
  readonly argv: string[];

  constructor(argv: string[], env: NodeJS.ProcessEnv) {
    this.argv = argv;
    const child = spawn(argv[0], argv.slice(1), { env, stdio: ['ignore', 'pipe', 'pipe'] });
    this.pid = child.pid;
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream].setEncoding('utf8').on('data', (text) => {
        this[stream] += text;
      });
    }
    this.exited = new Promise((resolve, reject) => {
      child.on('error', reject).on('close', (code, signal) => {
        this.running = false;
        resolve({ code, signal, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  signal(signal: NodeJS.Signals) {
    if (this.running) kill(this.pid, signal);
  }

  /** Signals the process, with SIGKILL by default, and waits until it exits. */
  stop(signal: NodeJS.Signals = 'SIGKILL') {
    this.signal(signal);
    return this.exited;
  }

  printed(text: string | RegExp) {
    return until(`${this.argv.slice(1, 5).join(' ')} prints ${text}`, () => {
      const output = this.stdout + this.stderr;
      if (typeof text === 'string' ? output.includes(text) : text.test(output)) return true;
      throw new Error(`it ${this.running ? 'runs' : 'has exited'}, and printed: ${output.slice(-1500)}`);
    });
  }
}

/** Signals a process that may be gone already. */
export function kill(pid: number, signal: NodeJS.Signals) {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}
