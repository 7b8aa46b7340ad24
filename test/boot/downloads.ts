import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { createServer } from 'node:http';
import { basename, dirname, join } from 'node:path';
import lock from '../../package-lock.json' with { type: 'json' };
import { withScratch } from '../../shared/binaries/cache.ts';
import { RELEASES } from '../../shared/binaries/release.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { ARCHIVE, release } from '../support/guide.ts';
import { publish } from '../support/mirror.ts';
import type { Site } from '../support/site.ts';
import { folderFor, natsServerOf } from '../tools/matrix/programs.ts';

/** Where a guest finds the server of {@link serveDownloads}. */
export const DOWNLOADS = 'http://10.0.0.9';

/** The folders of the packages that an installed Quorate needs. */
export const DEPENDENCIES = Object.keys(lock.packages).filter((path) => path && !lock.packages[path].dev);

/** An emulated npm is slow over each file, and nothing runs these. */
const UNUSED = ['node_modules', 'test', 'docs', '*.md', '*.map', '*.ts', '*.cts', '*.mts'].map(
  (it) => `--exclude=${it}`,
);

const tar = (args: string[]) => execFileSync('tar', args, { maxBuffer: 2 ** 30 });

/** A mirror that has the pinned releases, built from their makers' source. It is kept, since packing them is slow. */
async function releases() {
  const [etcd, nats] = [RELEASES.etcd.version, RELEASES['nats-server'].version];
  const mirror = folderFor(`mirror-${etcd}-${nats}`);
  if (!existsSync(mirror)) {
    await withScratch(process.env, async (scratch) => {
      publish(join(scratch, 'mirror'), 'etcd', etcd, dirname((await etcdRelease(etcd)).etcd));
      publish(join(scratch, 'mirror'), 'nats-server', nats, dirname(await natsServerOf('2.15')));
      await rename(join(scratch, 'mirror'), mirror);
    });
  }
  const paths = readdirSync(mirror, { recursive: true });
  return paths.map((path) => [`/${path}`, () => readFileSync(join(mirror, path))]);
}

/** An npm registry that has the checkout's own dependencies, and nothing else. */
function registry() {
  const versions = {};
  const archives = DEPENDENCIES.map((path) => {
    const manifest = JSON.parse(readFileSync(join(path, 'package.json'), 'utf8'));
    const dist = { tarball: `${DOWNLOADS}/${path}.tgz` };
    versions[manifest.name] = { ...versions[manifest.name], [manifest.version]: { ...manifest, dist } };
    return [`/${path}.tgz`, () => tar(['-c', '-C', dirname(path), ...UNUSED, basename(path)])];
  });
  const indexes = Object.keys(versions).map((name) => [
    `/npm/${name}`,
    () => JSON.stringify({ name, 'dist-tags': {}, versions: versions[name] }),
  ]);
  return [...archives, ...indexes];
}

/** Serves all that a guest downloads, on a socket whose path it returns. */
export async function serveDownloads(site: Site) {
  const packages = await release();
  const routes = new Map([
    ...(await releases()),
    ...registry(),
    ...['install.sh', ARCHIVE].map((name) => [`/${name}`, () => readFileSync(join(packages, name))]),
  ]);
  const server = createServer(({ url }, response) => {
    const body = routes.get(decodeURIComponent(url))?.();
    response.writeHead(body ? 200 : 404).end(body);
  });
  // An emulated client may take longer than the default to send its next request.
  server.keepAliveTimeout = 0;
  const path = join(site.dir, 'downloads.sock');
  await once(server.listen(path), 'listening');
  site.onClose(() => server.close().closeAllConnections());
  return path;
}
