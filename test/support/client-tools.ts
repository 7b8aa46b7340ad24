import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { withScratch } from '../../shared/binaries/cache.ts';
import { runProgram } from '../../shared/runtime/run-program.ts';
import { buildWithGo } from '../tools/matrix/go.ts';
import { folderFor } from '../tools/matrix/programs.ts';

const NATS_CLI_VERSION = '0.5.0';
const STATICCHECK_VERSION = '0.8.2';
const REQUIREMENTS = resolve('test/clients/python/requirements.txt');
/** This only has to end a tool that hangs. */
const TOOL_TIMEOUT_MS = 10 * 60_000;

const requirementsDigest = createHash('sha256').update(readFileSync(REQUIREMENTS)).digest('hex').slice(0, 12);
const venv = folderFor(`python-clients-${requirementsDigest}`);
/** What is built from this checkout stays in it, since several checkouts share the cache. */
const built = resolve('dist/clients');

export const tools = {
  natsCli: join(folderFor(`natscli-${NATS_CLI_VERSION}`), 'nats'),
  staticcheck: join(folderFor(`staticcheck-${STATICCHECK_VERSION}`), 'staticcheck'),
  python: join(venv, 'bin/python'),
  /** Returns the path of a program in `test/clients/go`. */
  goProgram: (name: string) => join(built, 'go', name),
};

/** Python finds the installed client with these, and writes nothing beside the sources. */
export const PYTHON_ENV = {
  PYTHONPATH: join(built, 'python'),
  PYTHONPYCACHEPREFIX: join(built, 'pycache'),
  MYPY_CACHE_DIR: join(built, 'mypy'),
  RUFF_NO_CACHE: 'true',
  // A connection or a task that the client leaves behind is then reported on stderr.
  PYTHONWARNINGS: 'default::ResourceWarning',
};

/** Runs a tool with the developer's own settings for Go and pip. Returns all that it printed, or throws with that. */
export async function runTool([tool, ...args]: string[], cwd = '.') {
  const env = { ...process.env, ...PYTHON_ENV, CGO_ENABLED: '0' };
  const { code, stdout, stderr, startError } = await runProgram(tool, args, {
    env,
    cwd,
    timeoutMs: TOOL_TIMEOUT_MS,
  });
  if (code !== 0) throw new Error(`${tool} ${args.join(' ')} failed:\n${startError ?? stdout + stderr}`);
  return stdout + stderr;
}

async function createVenv() {
  if (existsSync(venv)) return;
  console.error(`Installing nats-py and the linters for Python into ${venv}`);
  await withScratch(process.env, async (scratch) => {
    const made = join(scratch, 'venv');
    await runTool(['python3', '-m', 'venv', made]);
    await runTool([join(made, 'bin/python'), '-m', 'pip', 'install', '--requirement', REQUIREMENTS]);
    await mkdir(dirname(venv), { recursive: true });
    await rename(made, venv).catch((error) => {
      // Another checkout has made the same meanwhile.
      if (!existsSync(venv)) throw error;
    });
  });
}

async function installPythonClient() {
  await createVenv();
  await rm(PYTHON_ENV.PYTHONPATH, { recursive: true, force: true });
  const offline = ['--no-deps', '--no-build-isolation', '--no-index'];
  const target = ['--target', PYTHON_ENV.PYTHONPATH];
  await runTool([tools.python, '-m', 'pip', 'install', ...offline, ...target, './shared/python']);
}

async function buildGoPrograms() {
  await buildWithGo(dirname(tools.natsCli), NATS_CLI_VERSION, { nats: 'github.com/nats-io/natscli/nats' });
  await buildWithGo(dirname(tools.staticcheck), STATICCHECK_VERSION, {
    staticcheck: 'honnef.co/go/tools/cmd/staticcheck',
  });
  await runTool(['go', 'build', '-o', `${tools.goProgram('')}/`, './...'], 'test/clients/go');
}

/** Installs the tools that the cache lacks, and builds both clients, before the workers start. */
export async function setup() {
  await Promise.all([installPythonClient(), buildGoPrograms()]);
}
