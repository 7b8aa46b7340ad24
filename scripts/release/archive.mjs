import { execFile } from 'node:child_process';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';

/** Writes the archive into `out`, and returns its name. */
export async function packArchive({ root, version, node }, out) {
  const name = `quorate-${version}-linux-${node.arch}.tar.gz`;
  const owner = ['--owner=0', '--group=0', '--numeric-owner'];
  await promisify(execFile)('tar', [
    '-czf',
    join(out, name),
    '--sort=name',
    ...owner,
    '-C',
    dirname(root),
    basename(root),
  ]);
  return name;
}
