import { existsSync } from 'node:fs';
import { mkdir, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ifExists } from '../../shared/runtime/files.ts';
import { shellQuote } from '../../shared/terminal/print.ts';
import { etcd35 } from './etcd-versions.ts';
import { type AgentSetup, programs, type Site } from './site.ts';
import { until } from './until.ts';

const writeScript = (path: string, script: string) =>
  writeFile(path, `#!/bin/sh\nPATH=${shellQuote(process.env.PATH)}\n${script}\n`, { mode: 0o755 });

/** Writes a restore tool that answers queries, but restores only while its gate is open. The gate starts shut. */
export async function gatedTool(path: string, tool: string) {
  const gate = `${path}.open`;
  const script = `case "$*" in *--data-dir=*) until [ -e '${gate}' ]; do sleep 0.05; done ;; esac\nexec '${tool}' "$@"`;
  await writeScript(path, script);
  return { open: () => writeFile(gate, ''), shut: () => rm(gate, { force: true }) };
}

/**
 * Creates a folder with no restore tools in it, and a set-up for agents that use only the tools there, whatever the
 * machine has installed.
 */
export async function toolFolder(site: Site, etcd = programs.etcd, name = 'tools') {
  const dir = join(site.dir, name);
  await mkdir(dir);
  // etcd is linked into the folder, since an agent also looks for tools beside its etcd.
  await symlink(etcd, join(dir, 'etcd'));
  return { dir, setup: { etcdBin: join(dir, 'etcd'), env: { PATH: dir } } satisfies AgentSetup };
}

/** Starts a server, and agents that have the etcdutl of 3.5. */
export async function startWithTool(site: Site, hosts: string[], ...serverFlags: string[]) {
  const { dir, setup } = await toolFolder(site);
  const gate = await gatedTool(join(dir, 'etcdutl'), (await etcd35()).etcdutl);
  await gate.open();
  await site.startServer(...serverFlags);
  await site.startAgents(hosts, setup);
  return { ...gate, setup };
}

/** Returns the program that restores snapshots in the release under test. etcdctl lost that command in 3.6. */
export function stockRestoreTool() {
  const etcdutl = join(dirname(programs.etcdctl), 'etcdutl');
  return existsSync(etcdutl) ? etcdutl : programs.etcdctl;
}

/** Writes a restore tool that cannot raise a revision, like those before 3.5.10. */
export async function plainTool(dir: string) {
  const script = `case "$*" in *--help) "$0.real" "$@" | grep -v -e --bump -e --mark ;; *) exec "$0.real" "$@" ;; esac`;
  await symlink((await etcd35()).etcdutl, join(dir, 'etcdutl.real'));
  await writeScript(join(dir, 'etcdutl'), script);
}

export const put = (site: Site, endpoints: string[], key: string, value: string) =>
  until(`${key} is written`, async () => (await site.etcdctl(endpoints, 'put', key, value)).code === 0);

/** Reads a key through a quorum. Returns its value, the revision and the cluster's id. */
export function read(site: Site, endpoint: string, key: string) {
  return until(`${endpoint} serves ${key}`, async () => {
    const { stdout } = await site.etcdctl([endpoint], 'get', key, '--write-out=fields');
    const field = (name: string) => new RegExp(`"${name}" : "?([^"\\n]*)`).exec(stdout)?.[1];
    const clusterId = BigInt(field('ClusterID')).toString(16);
    return { value: field('Value'), revision: Number(field('Revision')), clusterId };
  });
}

/** Lists what lies under a host's `--etcd-dir`: its members' folders, those set aside, and anything else. */
export async function foldersOf(site: Site, host: string) {
  const root = join(site.agentDir(host), 'etcd');
  const names = (await readdir(root)).filter((name) => name !== 'set-aside');
  return {
    members: names.filter((name) => name.includes('.')),
    setAside: (await ifExists(readdir(join(root, 'set-aside')))) ?? [],
    others: names.filter((name) => !name.includes('.')),
  };
}

/** Repeats `recover` until it no longer treats the outage as an election, and returns its answer. */
export const recoverOnceLost = (site: Site, cluster: string, ...args: string[]) =>
  until('recover sees no quorum', async () => {
    const answer = JSON.parse((await site.cli('recover', cluster, '--yes', '--json', ...args)).stdout);
    return answer.error?.code !== 'has-quorum' && answer;
  });
