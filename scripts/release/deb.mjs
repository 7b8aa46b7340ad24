import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { promisify } from 'node:util';
import { Refusal } from './refusal.mjs';
import { COMPLETIONS } from './stage.mjs';

/** Debian's names for the architectures that Node calls otherwise. */
const ARCHITECTURES = { x64: 'amd64', arm: 'armhf', ppc64: 'ppc64el' };
const LIBRARY_PACKAGES = { 'libstdc++': 'libstdc++6', libgcc_s: 'libgcc-s1', libatomic: 'libatomic1' };

export function requireDpkg() {
  if (spawnSync('dpkg-deb', ['--version']).error)
    throw new Refusal('The .deb needs dpkg-deb. Install dpkg, or pass --no-deb.');
}

function controlFile({ version, description, node }, architecture, tree) {
  const libraries = node.libraries.flatMap((name) => LIBRARY_PACKAGES[name.split('.')[0]] ?? []);
  const { DEBFULLNAME = 'Quorate', DEBEMAIL = 'root@localhost' } = process.env;
  const fields = {
    Package: 'quorate',
    // For dpkg, only a tilde sorts a prerelease before its release.
    Version: version.replace('-', '~'),
    Architecture: architecture,
    Maintainer: `${DEBFULLNAME} <${DEBEMAIL}>`,
    'Installed-Size': Number.parseInt(execFileSync('du', ['-sk', tree], { encoding: 'utf8' }), 10),
    Depends: [`libc6 (>= ${node.glibc})`, ...libraries].join(', '),
    Section: 'admin',
    Priority: 'optional',
    Description: `control plane for etcd clusters\n ${description}.\n It has its own Node ${node.version}. quorate-setup starts a server or an agent.`,
  };
  return Object.entries(fields)
    .map(([key, value]) => `${key}: ${value}\n`)
    .join('');
}

/** Writes the .deb into `out`, and returns its name. */
export async function packDeb(release, out) {
  const tree = join(dirname(release.root), 'deb');
  const at = (path) => {
    mkdirSync(dirname(join(tree, path)), { recursive: true });
    return join(tree, path);
  };
  // dpkg replaces files one by one. With a folder for each build, a running service never finds a file of the next.
  const home = `usr/lib/quorate/${release.build}`;
  cpSync(release.root, at(home), { recursive: true, verbatimSymlinks: true });

  const links = {
    'usr/bin/quorate': 'bin/quorate',
    'usr/bin/quorate-setup': 'compose/installer/setup.sh',
    'usr/share/doc/quorate/manual': 'docs',
    'usr/share/doc/quorate/node.LICENSE': 'libexec/node.LICENSE',
    ...Object.fromEntries(
      Object.values(COMPLETIONS).map((path) => [
        `usr/share/${path.replace('site-functions', 'vendor-completions')}`,
        `share/${path}`,
      ]),
    ),
  };
  for (const [link, target] of Object.entries(links))
    symlinkSync(relative(dirname(link), join(home, target)), at(link));
  const units = join(release.root, 'compose/systemd');
  for (const name of readdirSync(units)) {
    const isUnit = name.endsWith('.service');
    const path = at(`usr/lib/systemd/${isUnit ? 'system' : 'system-generators'}/${name}`);
    cpSync(join(units, name), path);
    chmodSync(path, isUnit ? 0o644 : 0o755);
  }

  const architecture = ARCHITECTURES[release.node.arch] ?? release.node.arch;
  const control = controlFile(release, architecture, tree);
  cpSync(join(release.root, 'compose/debian'), at('DEBIAN'), { recursive: true });
  writeFileSync(at('DEBIAN/control'), control);
  const name = `quorate_${release.version}_${architecture}.deb`;
  // Every dpkg reads gzip, and xz would take a minute.
  await promisify(execFile)('dpkg-deb', [
    '--root-owner-group',
    '-Zgzip',
    '-z6',
    '--build',
    tree,
    join(out, name),
  ]);
  return name;
}
