// What it takes to follow docs/deployment.md on machines in namespaces.

import { execFile, execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { copyFile, rename, rm, symlink } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import manifest from '../../package.json' with { type: 'json' };
import { example } from './docs.ts';
import { DEPOT, Machine } from './machine.ts';

const DEBIAN_ARCH = process.arch === 'x64' ? 'amd64' : process.arch;
export const ARCHIVE = `quorate-${manifest.version}-linux-${process.arch}.tar.gz`;
export const DEB = `quorate_${manifest.version}_${DEBIAN_ARCH}.deb`;
export const NPM_PACKAGE = `quorate-${manifest.version}.tgz`;
export const NPM_INSTALLED = '/usr/local/lib/node_modules/quorate';

/** An example of a page, for this machine's architecture and with a token in its place. */
export const exampleWith = (page: string, name: string, token = 'TOKEN') =>
  example(page, name)
    .replaceAll('linux-x64', `linux-${process.arch}`)
    .replaceAll('_amd64', `_${DEBIAN_ARCH}`)
    .replace('=TOKEN', `=${token.trim()}`)
    .trimEnd();
export const guide = (name: string, token?: string) => exampleWith('docs/deployment.md', name, token);
export const LOGIN = guide('token').split('\n')[0];
export const ETCD = / --data-dir=/;

/** These would reach beyond the namespaces. test/install has the real npm install the package. */
const STAND_INS = {
  'apt-get': `case "$*" in
    *etcd-server*) ln -s ${DEPOT}/etcd /usr/local/bin ;;
    *nats-server*) ln -s ${DEPOT}/nats-server /usr/local/bin ;;
  esac`,
  'apt-cache': 'cat /etc/candidate 2>/dev/null || echo "Candidate: 1.0.0-1"',
  journalctl: 'tail -n 8 /var/log/journal',
  systemctl: `exec ${DEPOT}/node /usr/local/bin/systemctl.mjs "$@"`,
};
export const NPM_STAND_IN = `[ "$1" != root ] || exec dirname ${NPM_INSTALLED}
  rm -rf ${NPM_INSTALLED}; mkdir -p ${NPM_INSTALLED}
  tar -xzf "$3" -C ${NPM_INSTALLED} --strip-components=1
  ln -s ${DEPOT}/node_modules ${NPM_INSTALLED}
  chmod +x ${NPM_INSTALLED}/${manifest.bin.quorate}
  ln -sf ${NPM_INSTALLED}/${manifest.bin.quorate} /usr/local/bin/quorate`;

const RELEASES = resolve('dist/test-releases');

/** The digest of all in a release that a test could notice. */
function digestOfInputs() {
  const folders = ['dist/cli', 'compose', 'scripts'];
  const files = folders.flatMap((top) =>
    readdirSync(top, { recursive: true }).map((name) => join(top, name)),
  );
  const hash = createHash('sha256').update(`${process.version} ${process.env.QUORATE_DIST_NODE}`);
  for (const file of ['package.json', 'package-lock.json', ...files.sort()])
    if (statSync(file).isFile()) hash.update(file).update(readFileSync(file));
  return hash.digest('hex').slice(0, 12);
}

async function buildRelease() {
  const digest = digestOfInputs();
  const folder = join(RELEASES, digest);
  if (existsSync(folder)) return folder;
  mkdirSync(RELEASES, { recursive: true });
  for (const name of readdirSync(RELEASES))
    if (!name.startsWith(digest)) rmSync(join(RELEASES, name), { recursive: true, force: true });
  const draft = `${folder}.${process.pid}`;
  await promisify(execFile)(process.execPath, ['scripts/dist.mjs', '--out', draft]);
  // Another test file may have built the same meanwhile.
  await rename(draft, folder).catch((error) =>
    existsSync(folder) ? rm(draft, { recursive: true }) : Promise.reject(error),
  );
  return folder;
}

let built: Promise<string> | undefined;

/** Returns a folder that `npm run dist` has filled. Test files share it, since a build takes a quarter of a minute. */
export function release() {
  built ??= buildRelease();
  return built;
}

type Addresses = Record<string, string>;

/** Machines at these addresses, which have no Node, no npm and no Quorate. Each has its key as its host name. */
export async function emptyMachinesAt(site, network, addresses: Addresses, binds = {}) {
  const machines: Record<string, Machine> = {};
  for (const [name, address] of Object.entries(addresses)) {
    const machine = await Machine.create(site, network, name, binds, { bare: true });
    await network.changeAddress(name, address);
    for (const [program, script] of Object.entries(STAND_INS)) await machine.addProgram(program, script);
    await machine.write('/usr/local/bin/systemctl.mjs', readFileSync('test/support/systemctl.mjs'));
    machines[name] = machine;
  }
  return machines;
}

const FILES = { name: 'files.example', address: '10.0.0.9' };
const SERVE_FILES = `const [folder, keys] = process.argv.slice(1);
const identity = { key: fs.readFileSync(keys + '.key'), cert: fs.readFileSync(keys + '.crt') };
https.createServer(identity, ({ url }, response) => {
  fs.createReadStream(path.join(folder, path.basename(url)))
    .on('error', () => response.writeHead(404).end()).pipe(response);
}).listen(443, () => console.log('listening'))`;

/** Serves a folder as the guide's https://files.example, on one more host. Returns its certificate. */
async function serveFiles(site, network, folder: string) {
  await network.addHost('files');
  await network.changeAddress('files', FILES.address);
  const keys = join(site.dir, 'files');
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${FILES.name}`;
  const files = ['-keyout', `${keys}.key`, '-out', `${keys}.crt`];
  execFileSync('openssl', [...request.split(' '), '-addext', `subjectAltName=DNS:${FILES.name}`, ...files], {
    stdio: 'pipe',
  });
  await site
    .spawn([...network.wrapper('files'), process.execPath, '-e', SERVE_FILES, folder, keys])
    .printed('listening');
  return readFileSync(`${keys}.crt`);
}

/** Empty machines that know each other's names, and have the release both in /root and at https://files.example. */
export async function machinesAt(site, network, addresses: Addresses, binds = {}) {
  const [folder, machines] = await Promise.all([release(), emptyMachinesAt(site, network, addresses, binds)]);
  const certificate = await serveFiles(site, network, folder);
  const names = Object.entries({ localhost: '127.0.0.1', [FILES.name]: FILES.address, ...addresses });
  for (const machine of Object.values(machines)) {
    await machine.write('/etc/hosts', names.map(([name, address]) => `${address} ${name}\n`).join(''));
    await machine.write('/etc/ssl/certs/ca-certificates.crt', certificate);
    for (const name of readdirSync(folder)) await symlink(join(folder, name), machine.path(`/root/${name}`));
  }
  return machines;
}

/** Gives a machine Node, a stand-in for npm, and the npm package with install.sh in /root. */
export async function addNpm(machine: Machine) {
  execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', machine.path('/root')]);
  rmSync(machine.path('/root/install.sh'), { force: true });
  await copyFile('compose/install.sh', machine.path('/root/install.sh'));
  await symlink(`${DEPOT}/node`, machine.path('/usr/local/bin/node'));
  await machine.addProgram('npm', NPM_STAND_IN);
  return machine;
}

/** One machine at 10.0.0.1 that installs with npm, which needs no build of the release. */
export const machineWithNpm = async (site, network) =>
  addNpm((await emptyMachinesAt(site, network, { a: '10.0.0.1' })).a);
