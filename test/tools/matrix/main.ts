import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { describe } from '../../../shared/binaries/source.ts';
import { ifExists } from '../../../shared/runtime/files.ts';
import { table } from '../../../shared/terminal/print.ts';
import { etcd34, etcdRelease } from '../../support/etcd-versions.ts';
import { getNode, natsServerOf, versionOf } from './programs.ts';

/**
 * The versions to test with each minor version of etcd. The oldest etcd gets the oldest of everything, and the newest
 * the newest.
 */
const COLUMNS = {
  '3.4': { nats: 'bookworm', node: '20' },
  '3.5': { nats: 'trixie', node: '22' },
  '3.6': { nats: '2.15', node: '22' },
  '3.7': { nats: '2.15', node: '24' },
};

const USAGE = `usage: npm run test:matrix -- [--etcd VERSION]... [--nats 2.15|SUITE] [--node MAJOR] [arguments for vitest]`;

/** Takes the options of the matrix out of the arguments. The rest are vitest's. */
function parse(argv: string[]) {
  const args = argv.flatMap((arg) => /^(--etcd|--nats|--node)=(.*)$/.exec(arg)?.slice(1) ?? arg);
  function take(flag: string, valid: RegExp) {
    const values: string[] = [];
    while (args.includes(flag)) values.push(args.splice(args.indexOf(flag), 2)[1] ?? '');
    if (values.every((value) => valid.test(value))) return values;
    console.error(USAGE);
    process.exit(2);
  }
  const etcds = take('--etcd', /^3\.(4|[5-7](\.\d+)?)$/);
  const [nats, node] = [take('--nats', /^(2\.15|[a-z]+)$/).at(-1), take('--node', /^\d+$/).at(-1)];
  const columns = (etcds.length > 0 ? etcds : Object.keys(COLUMNS)).map((etcd) => {
    const usual = COLUMNS[etcd.slice(0, 3)];
    return { etcd, nats: nats ?? usual.nats, node: node ?? usual.node };
  });
  return { columns, args };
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
    PATH: [
      ...[servers.etcd, servers['nats-server'], node].map((path) => dirname(path)),
      process.env.PATH,
    ].join(delimiter),
    QUORATE_TEST_MATRIX: '1',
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

async function run({ etcd, nats, node }: { etcd: string; nats: string; node: string }, args: string[]) {
  console.error(`\netcd ${etcd}, nats-server of ${nats}, Node ${node}`);
  try {
    const { version: _, ...tools } = await (etcd === '3.4' ? etcd34() : etcdRelease(etcd));
    const servers = { ...tools, 'nats-server': await natsServerOf(nats) };
    const nodePath = await getNode(node);
    const versions = await Promise.all([servers.etcd, servers['nats-server'], nodePath].map(versionOf));
    const startedAt = performance.now();
    const { ok, counts } = await vitest(nodePath, servers, args);
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(0);
    return [...versions, ...counts, seconds, ok ? 'ok' : 'FAILED'];
  } catch (error) {
    return [etcd, nats, node, ...Array(4).fill('-'), `NOT RUN: ${describe(error)}`];
  }
}

const { columns, args } = parse(process.argv.slice(2));
const rows: string[][] = [];
for (const column of columns) if (!stopping.signal.aborted) rows.push(await run(column, args));
const head = ['etcd', 'nats-server', 'node', 'passed', 'failed', 'skipped', 'seconds', 'result'];
console.log(table([head, ...rows]).join('\n'));
process.exitCode = !stopping.signal.aborted && rows.every((row) => row.at(-1) === 'ok') ? 0 : 1;
