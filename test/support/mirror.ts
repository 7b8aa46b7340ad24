import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Server } from '../../shared/binaries/programs.ts';
import { getAsset } from '../../shared/binaries/release.ts';

/** Puts the programs in the folder `built` under `mirror` as a release, laid out as on GitHub. Returns the archive. */
export function publish(mirror: string, server: Server, version: string, built: string) {
  const { location, archive, folder } = getAsset(server, process, version);
  const path = join(mirror, location, archive);
  const cwd = join(mirror, location);
  cpSync(built, join(cwd, folder), { recursive: true });
  if (archive.endsWith('.zip')) execFileSync('zip', ['-qr', path, folder], { cwd });
  else execFileSync('tar', ['-czf', path, folder], { cwd });
  rmSync(join(cwd, folder), { recursive: true });
  const sum = createHash('sha256').update(readFileSync(path)).digest('hex');
  writeFileSync(join(cwd, 'SHA256SUMS'), `${sum}  ${archive}\n`);
  return path;
}

/** Returns a script that reports this version, and runs `real` for any other arguments. */
export const fakeOf = (version: string, real = 'true') =>
  `case "$1" in '' | --version) echo "etcd Version: ${version}" ;; *) exec ${real} "$@" ;; esac`;

/** Works like {@link publish}, with scripts in place of the programs. */
export function publishFakeEtcd(mirror: string, version: string) {
  const built = join(mirror, version);
  mkdirSync(built, { recursive: true });
  for (const name of ['etcd', 'etcdctl', 'etcdutl', 'README.md'])
    writeFileSync(join(built, name), `#!/bin/sh\n${fakeOf(version)}\n`, { mode: 0o755 });
  return publish(mirror, 'etcd', version, built);
}
