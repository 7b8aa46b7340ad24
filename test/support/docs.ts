import { readFileSync } from 'node:fs';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { shellQuote } from '../../shared/terminal/print.ts';
import { CLI, programs, type Site } from './site.ts';

/** The fenced block that follows `<!-- example: NAME -->` on a page. */
export function example(page: string, name: string) {
  const pattern = new RegExp(`<!-- example: ${name} -->\\n( *)\`\`\`\\w+\\n(.*?)\\n\\1\`\`\``, 's');
  const [, indent, text] = pattern.exec(readFileSync(page, 'utf8')) ?? [];
  if (text === undefined) throw new Error(`${page} has no example named ${name}`);
  return `${text.replaceAll(new RegExp(`^${indent}`, 'gm'), '')}\n`;
}

/** A reader's shell, with the programs that the pages use on its PATH. `more` gives further ones as scripts. */
export async function shellOn(site: Site, more: Record<string, string> = {}) {
  const bin = join(site.dir, 'bin');
  const become = (...argv: string[]) => `exec ${argv.map(shellQuote).join(' ')} "$@"`;
  const scripts = {
    quorate: become(process.execPath, CLI),
    etcd: become(programs.etcd),
    etcdctl: become(programs.etcdctl),
    ...more,
  };
  await mkdir(bin);
  for (const [name, script] of Object.entries(scripts))
    await writeFile(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return (script: string, env = {}) =>
    site.spawn(['sh', '-c', script], { ...env, PATH: `${bin}:${process.env.PATH}` });
}

/** Saves a module in a reader's own project, which has the built package, `nats` and `etcd3` installed. */
export async function inProject(site: Site, name: string, text: string) {
  const modules = join(site.dir, name, 'node_modules');
  await mkdir(modules, { recursive: true });
  await symlink(process.cwd(), join(modules, 'quorate'));
  for (const it of ['nats', 'etcd3', '@types'])
    await symlink(join(process.cwd(), 'node_modules', it), join(modules, it));
  const path = join(site.dir, name, 'example.mjs');
  await writeFile(path, text);
  return path;
}

/** What a process printed on stdout, once it has succeeded. */
export async function outputOf(child) {
  const { code, stdout, stderr } = await child.exited;
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}
