import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { createProgram } from '../../../services/cli/program.ts';
import { ClusterEvent } from '../../../shared/contracts/events.ts';
import { ClusterView, HostView, MemberView, OperationView } from '../../../shared/contracts/views.ts';
import { CLUSTER_COMMANDS, HOST_COMMANDS } from '../../../shared/operations/index.ts';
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

test("the CLI's page has every command, and exactly the flags that exist", async () => {
  const page = read('docs/cli.md');
  const below = (parent) => parent.commands.flatMap((command) => [command, ...below(command)]);
  const commands = below(createProgram());
  const names = commands.map((command) => command.name());
  expect(names.filter((name) => !new RegExp(`(\`(\\w+ )?|### )${name}\\b`).test(page))).toEqual([]);

  const flags = ['--help', ...commands.flatMap(({ options }) => options.map(({ long }) => long))];
  const documented = allOf(/(--[a-z][a-z-]+)/g, page);
  expect([missingFrom(documented, flags), missingFrom(flags, documented)]).toEqual([[], []]);
});

test('the NATS page has every verb, every field of a body or a view, and every type of event', () => {
  const commands = { ...CLUSTER_COMMANDS, ...HOST_COMMANDS };
  const bodies = Object.values(commands).map(({ body }) => body);
  const schemas = [...bodies, ClusterView, MemberView, OperationView, HostView];
  const words = [
    ...Object.keys(commands),
    ...schemas.flatMap(({ shape }) => Object.keys(shape)),
    ...ClusterEvent.options.map(({ shape }) => shape.type.value.split('.')[1]),
  ];
  expect(missingFrom(allOf(/`([\w-]+)`/g, read('docs/nats.md')), words)).toEqual([]);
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
