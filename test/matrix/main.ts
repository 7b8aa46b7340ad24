import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { describe } from '../../services/cli/binaries/source.ts';
import { table } from '../../services/cli/terminal.ts';
import { ifExists } from '../../shared/runtime/files.ts';
import { nodeOf, serversOf, versionOf } from './programs.ts';

const USAGE = 'usage: npm run test:matrix -- [--suite NAME]... [--node MAJOR]... [arguments for vitest]';

const AXES = {
  '--suite': { all: ['bookworm', 'trixie', 'forky'], valid: /^[a-z]+$/ },
  // The oldest that Quorate supports, and the current LTS.
  '--node': { all: ['20', '26'], valid: /^\d+$/ },
};

/** Takes the filters out of the arguments. The rest are vitest's. */
function parse(argv: string[]) {
  const args = argv.flatMap((arg) => /^(--suite|--node)=(.*)$/.exec(arg)?.slice(1) ?? arg);
  const [suites, nodes] = Object.entries(AXES).map(([flag, { all, valid }]) => {
    const chosen: string[] = [];
    while (args.includes(flag)) chosen.push(args.splice(args.indexOf(flag), 2)[1] ?? '');
    if (!chosen.every((value) => valid.test(value))) {
      console.error(USAGE);
      process.exit(2);
    }
    return chosen.length > 0 ? chosen : all;
  });
  return { suites, nodes, args };
}

const stopping = new AbortController();

async function vitest(node: string, servers: Record<string, string>, args: string[]) {
  const folder = await mkdtemp(join(tmpdir(), 'quorate-matrix-'));
  const file = join(folder, 'report.json');
  const projects = ['--mode=matrix'];
  const reporters = ['--reporter=default', '--reporter=json', `--outputFile.json=${file}`];
  const env = {
    ...process.env,
    // Tests that run `node`, `etcd` or `nats-server` by name must get this column's too.
    PATH: [dirname(servers.etcd), dirname(node), process.env.PATH].join(delimiter),
    QUORATE_TEST_ETCD: servers.etcd,
    QUORATE_TEST_ETCDCTL: servers.etcdctl,
    QUORATE_TEST_NATS_SERVER: servers['nats-server'],
  };
  const argv = ['node_modules/vitest/vitest.mjs', 'run', ...projects, ...reporters, ...args];
  const child = spawn(node, argv, { env, stdio: ['ignore', 2, 2] });
  // A signal stops vitest first, so that it does not outlive us.
  const forward = (signal: NodeJS.Signals) => {
    stopping.abort();
    child.kill(signal);
  };
  process.on('SIGINT', forward).on('SIGTERM', forward);
  try {
    const [code] = await once(child, 'exit');
    const report = JSON.parse((await ifExists(readFile(file, 'utf8'))) ?? '{}');
    const counts = [report.numPassedTests, report.numFailedTests, report.numPendingTests];
    return { ok: code === 0, counts: counts.map((count) => `${count ?? '-'}`) };
  } finally {
    process.off('SIGINT', forward).off('SIGTERM', forward);
    await rm(folder, { recursive: true });
  }
}

async function column(suite: string, major: string, args: string[]) {
  console.error(`\nDebian ${suite}, Node ${major}`);
  try {
    const [servers, node] = [await serversOf(suite), await nodeOf(major)];
    const versions = await Promise.all([node, servers.etcd, servers['nats-server']].map(versionOf));
    const startedAt = performance.now();
    const { ok, counts } = await vitest(node, servers, args);
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(0);
    return [suite, ...versions, ...counts, seconds, ok ? 'ok' : 'FAILED'];
  } catch (error) {
    return [suite, major, ...Array(6).fill('-'), `NOT RUN: ${describe(error)}`];
  }
}

const { suites, nodes, args } = parse(process.argv.slice(2));
const rows: string[][] = [];
for (const suite of suites) {
  for (const major of nodes) if (!stopping.signal.aborted) rows.push(await column(suite, major, args));
}
const head = ['suite', 'node', 'etcd', 'nats-server', 'passed', 'failed', 'skipped', 'seconds', 'result'];
console.log(table([head, ...rows]).join('\n'));
process.exitCode = !stopping.signal.aborted && rows.every((row) => row.at(-1) === 'ok') ? 0 : 1;
