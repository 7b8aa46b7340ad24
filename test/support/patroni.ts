import { existsSync, readdirSync } from 'node:fs';
import { chmod, cp, mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { withScratch } from '../../shared/binaries/cache.ts';
import { run } from '../../shared/binaries/run.ts';
import { shellQuote } from '../../shared/terminal/print.ts';
import { folderFor } from '../tools/matrix/programs.ts';
import type { Site } from './site.ts';

export const PATRONI_VERSION = '4.1.5';
const DEBIANS = '/usr/lib/postgresql';

/** The folder of PostgreSQL's programs. */
export const postgres =
  process.env.QUORATE_TEST_POSTGRES ||
  (existsSync(DEBIANS) ? readdirSync(DEBIANS) : [])
    .map((major) => join(DEBIANS, major, 'bin'))
    .findLast((folder) => existsSync(join(folder, 'postgres')));

export const HOW_TO_GET_IT = `there is no PostgreSQL in ${DEBIANS} or in QUORATE_TEST_POSTGRES. To get one:
  apt-get install postgresql python3-venv`;

/** Returns a virtual environment with Patroni, which the first call on a machine installs into the cache. */
async function environment() {
  const folder = folderFor(`patroni-${PATRONI_VERSION}`);
  if (existsSync(folder)) return folder;
  await withScratch(process.env, async (scratch) => {
    const [made, options] = [join(scratch, 'venv'), { env: process.env, timeoutMs: 300_000 }];
    // A Python in root's home is of no use to the user that PostgreSQL runs as.
    await run(existsSync('/usr/bin/python3') ? '/usr/bin/python3' : 'python3', ['-m', 'venv', made], options);
    const packages = [`patroni[etcd3]==${PATRONI_VERSION}`, 'psycopg2-binary'];
    await run(join(made, 'bin/python'), ['-m', 'pip', 'install', ...packages], options);
    await mkdir(dirname(folder), { recursive: true });
    await rename(made, folder);
  });
  return folder;
}

/**
 * Returns a script that executes Patroni. PostgreSQL refuses to run as root, so root gives its folder to `nobody`
 * first.
 */
export async function patroniScript(site: Site) {
  const copy = join(site.dir, 'venv');
  await cp(await environment(), copy, { recursive: true, verbatimSymlinks: true });
  const patroni = `${shellQuote(join(copy, 'bin/python'))} -m patroni "$@"`;
  if (process.getuid() !== 0) return `echo $$ > patroni.pid; exec ${patroni}`;
  await chmod(site.dir, 0o711);
  const asNobody = 'setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups';
  return `echo $$ > patroni.pid; chown -R nobody .; exec ${asNobody} ${patroni}`;
}

/** Creates the folder of one Patroni, with a `patroni.yml` that lacks only the section on etcd. */
export async function patroniNode(site: Site, name: string) {
  const [folder, port, api] = [join(site.dir, name), site.ports.take(), site.ports.take()];
  const at = (it: number) => ({ listen: `127.0.0.1:${it}`, connect_address: `127.0.0.1:${it}` });
  const config = {
    scope: 'shop',
    name,
    restapi: at(api),
    // This makes ten times as many calls to etcd as the default, so that some coincide with each change.
    bootstrap: { dcs: { loop_wait: 1 }, initdb: ['no-sync', { auth: 'trust' }] },
    postgresql: {
      ...at(port),
      bin_dir: postgres,
      data_dir: join(folder, 'data'),
      pgpass: join(folder, 'pgpass'),
      authentication: { superuser: { username: 'postgres' }, replication: { username: 'replicator' } },
      parameters: { unix_socket_directories: '', shared_buffers: '16MB' },
    },
  };
  await mkdir(folder);
  await writeFile(join(folder, 'patroni.yml'), stringify(config));
  const psql = (...args: string[]) =>
    site.spawn([join(postgres, 'psql'), '-XqAt', `postgres://postgres@127.0.0.1:${port}`, ...args]);
  return {
    name,
    folder,
    psql,
    async query(sql: string) {
      const { code, stdout, stderr } = await psql('-c', sql).exited;
      if (code !== 0) throw new Error(stderr);
      return stdout.trim();
    },
  };
}
