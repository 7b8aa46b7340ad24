import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { createProgram } from '../../../services/cli/program.ts';
import { reasonCodes } from '../../tools/reference/reasons.ts';

const read = (path: string) => readFileSync(path, 'utf8');
const filesIn = (folder: string, ending: string) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
const allOf = (pattern: RegExp, text: string) => [...text.matchAll(pattern)].map(([, found]) => found);
const missingFrom = (found: string[], wanted: string[]) =>
  [...new Set(wanted)].filter((it) => !found.includes(it));

// The compiler checks the other direction.
test('the catalogue has each reason code once, and none that the source has stopped giving', () => {
  const files = ['shared', 'services'].flatMap((top) => filesIn(top, '.ts'));
  const source = files
    .filter((file) => !file.includes('/catalogue/'))
    .map(read)
    .join('\n');
  // `doctor` puts these together from the health of a cluster or the name of a part.
  const composed = /^cluster-(forming|degraded|unavailable|unknown)$|^(controller|projector)-silent$/;
  const codes = reasonCodes().filter((code) => !composed.test(code));
  expect(codes.filter((code, index) => codes.indexOf(code) < index || !source.includes(`'${code}'`))).toEqual(
    [],
  );
});

const PAGES = ['README.md', 'CHANGELOG.md', ...filesIn('docs', '.md')];
/** Without the fenced blocks, in which a comment looks like a heading. */
const proseOf = (page: string) => read(page).replace(/^ *```.*?^ *```$/gms, '');
const headingsOf = (page: string) => allOf(/^#+ (.+)/gm, proseOf(page));
const anchorsOf = (page: string) =>
  headingsOf(page).map((title) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
const linksOf = (page: string) => allOf(/\]\((?!https?:)([^)]+)\)/g, proseOf(page));

test.for(PAGES)('every link in %s leads somewhere', (page) => {
  const dead = linksOf(page).filter((link) => {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(page), file) : page;
    // Of two sections with one anchor, a link reaches only the first.
    return !existsSync(target) || (anchor && anchorsOf(target).filter((it) => it === anchor).length !== 1);
  });
  expect(dead).toEqual([]);
});

test('the files of this repository that the pages name exist', () => {
  const pattern = /(?<![\w/.-])((?:shared|services|scripts|test|compose|schemas)\/[\w/.-]+\.\w+)/g;
  const named = PAGES.flatMap((page) => allOf(pattern, read(page)));
  expect(named).not.toEqual([]);
  expect(named.filter((path) => !existsSync(path))).toEqual([]);
});

test('every command and flag that a page shows in a call of the CLI exists', () => {
  const program = createProgram();
  const calls = PAGES.flatMap((page) => allOf(/(?:^|[`(]|\$ |npx )quorate ([a-z][^`|)#\n]*)/gm, read(page)));
  const unknown = calls.filter((call) => {
    const [name, subcommand] = call.split(' ');
    const command = program.commands.find((it) => it.name() === name);
    if (!command) return true;
    const { options } = command.commands.find((it) => it.name() === subcommand) ?? command;
    const flags = options.map(({ long }) => long);
    return missingFrom(flags, allOf(/ (--[a-z][a-z-]+)/g, call)).length > 0;
  });
  expect(calls).not.toEqual([]);
  expect(unknown).toEqual([]);
});

test('the README links to every page', () => {
  expect(missingFrom(linksOf('README.md'), filesIn('docs', '.md'))).toEqual([]);
});

test('the pages and sections that hints, comments and configuration point to exist', () => {
  const files = ['shared', 'services', 'scripts', 'compose', 'schemas'].flatMap((top) => filesIn(top, ''));
  const pointers = files
    .filter((file) => statSync(file).isFile())
    .flatMap((file) => [...read(file).matchAll(/(?:"([^"\n]+)" in )?(docs\/[\w-]+\.md)(?:#([\w-]+))?/g)]);
  const dead = pointers.filter(
    ([, heading, page, anchor]) =>
      !existsSync(page) ||
      (heading && !headingsOf(page).includes(heading)) ||
      (anchor && !anchorsOf(page).includes(anchor)),
  );
  expect(pointers).not.toEqual([]);
  expect(dead.map(([pointer]) => pointer)).toEqual([]);
});
