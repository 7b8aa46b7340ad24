// Decides whether a Node can be shipped, which it can if it needs nothing but the libraries of every Linux with glibc.

import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { Refusal } from './refusal.mjs';

const SYSTEM_LIBRARY =
  /^(linux-(vdso|gate)|ld-linux.*|ld64|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|atomic))\.so/;
/** Where Node's own archives and the usual packages put the licence, from the folder above `bin`. */
const LICENCES = [
  'LICENSE',
  'share/doc/nodejs/LICENSE',
  'share/doc/nodejs/copyright',
  'share/doc/node/LICENSE',
];
const ADVICE = "Unpack one of the Node project's own builds for Linux, and name its bin/node with --node.";

const DESCRIBE = `JSON.stringify({
  path: process.execPath,
  version: process.versions.node,
  platform: process.platform,
  arch: process.arch,
  isRecent: Boolean(process.features.require_module),
  libraries: process.report.getReport().sharedObjects,
})`;

function describe(program) {
  // A variable could preload a library, or a module.
  const env = { PATH: process.env.PATH };
  const { stdout, error } = spawnSync(program, ['--print', DESCRIBE], { encoding: 'utf8', env });
  if (!stdout?.startsWith('{"path"'))
    throw new Refusal(
      `${program} is no Node that runs on this machine${error ? ` (${error.code})` : ''}. ${ADVICE}`,
    );
  return JSON.parse(stdout);
}

function findLicence(path, named) {
  const candidates = named ? [named] : LICENCES.map((it) => join(dirname(path), '..', it));
  const found = candidates.find((it) => existsSync(it) && readFileSync(it, 'utf8').includes('Node.js'));
  if (found) return found;
  throw new Refusal(
    named
      ? `${named} is not Node's licence.`
      : `Node's licence has to be shipped with it, and is not beside ${path}. Name it with --node-licence.`,
  );
}

/** Returns the newest version of glibc whose symbols the program asks for. */
function neededGlibc(path) {
  const minors = [...readFileSync(path, 'latin1').matchAll(/\0GLIBC_2\.(\d+)/g)].map(([, minor]) =>
    Number(minor),
  );
  return `2.${Math.max(17, ...minors)}`;
}

export function inspectNode(program, licence) {
  const { path, version, platform, arch, isRecent, libraries } = describe(program);
  if (platform !== 'linux') throw new Refusal('The packages are for Linux, and have to be built there.');
  if (!isRecent)
    throw new Refusal(`${path} is Node ${version}, and Quorate needs 20.19, 22.12 or later. ${ADVICE}`);
  const names = libraries.map((it) => basename(it));
  const foreign = names.filter((name) => !SYSTEM_LIBRARY.test(name));
  const more = foreign.length > 3 ? ` and ${foreign.length - 3} more libraries` : '';
  if (foreign.length > 0)
    throw new Refusal(
      `${path} is not self-contained: it needs ${foreign.slice(0, 3).join(', ')}${more}, which a host may lack. ${ADVICE}`,
    );
  return {
    path,
    version,
    arch,
    libraries: names,
    glibc: neededGlibc(path),
    licence: findLicence(path, licence),
  };
}
