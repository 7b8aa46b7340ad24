// Lays out the folder that both packages hold. It is the npm package without the SDK, with its dependencies and a Node.

import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

/** The path is resolved once, so a process stays with its own release when the link on PATH moves to the next. */
const LAUNCHER = `#!/bin/sh
self=$(readlink -f -- "$0")
exec "\${self%/bin/*}/libexec/node" "\${self%/bin/*}/libexec/quorate" "$@"
`;

/** Where each shell looks for completions, under a folder named `share`. */
export const COMPLETIONS = {
  bash: 'bash-completion/completions/quorate',
  zsh: 'zsh/site-functions/_quorate',
  fish: 'fish/vendor_completions.d/quorate.fish',
};

const LICENCE = /^(licen[cs]e|notice|copying)/i;
/** Nothing runs these, and they are most of the dependencies' files. A nested package is copied by its own entry. */
const UNUSED = /^(node_modules|dist-types|\.github)$|\.(map|md|[cm]?ts)$/;

function copyDependencies(root) {
  for (const [path, { dev }] of Object.entries(readJson('package-lock.json').packages)) {
    if (!path || dev || !existsSync(path)) continue;
    const filter = (file) => LICENCE.test(basename(file)) || !UNUSED.test(basename(file));
    cpSync(path, join(root, path), { recursive: true, dereference: true, filter });
  }
}

function digestOf(root) {
  const hash = createHash('sha256');
  for (const path of readdirSync(root, { recursive: true }).sort())
    if (lstatSync(join(root, path)).isFile()) hash.update(`${path}\0`).update(readFileSync(join(root, path)));
  return hash.digest('hex');
}

export function stageRelease(scratch, node) {
  const { version, description, files, bin } = readJson('package.json');
  const root = join(scratch, `quorate-${version}`);
  const write = (path, content, mode) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode });
  };

  for (const path of ['package.json', 'README.md', ...files.filter((it) => it !== 'dist/lib')])
    cpSync(path, join(root, path), { recursive: true });
  copyDependencies(root);
  cpSync(node.path, join(root, 'libexec/node'));
  write('libexec/node.LICENSE', readFileSync(node.licence));
  // With this name, `ps` shows "quorate agent", as it does after an install with npm.
  symlinkSync(`../${bin.quorate}`, join(root, 'libexec/quorate'));
  write('bin/quorate', LAUNCHER, 0o755);
  for (const [shell, path] of Object.entries(COMPLETIONS))
    write(`share/${path}`, execFileSync(join(root, 'bin/quorate'), ['completion', shell]));
  // The services' users must be able to read it, whatever the umask of the checkout.
  execFileSync('chmod', ['-R', 'u+w,go=rX', root]);

  // Two builds of one version get different folders on a host, so that neither overwrites the files of the other.
  const build = `${version}-${digestOf(root).slice(0, 12)}`;
  write('BUILD', `${build}\n`);
  return { root, version, description, build, node };
}
