import {
  type Alias,
  isAlias,
  isScalar,
  isSeq,
  LineCounter,
  type ParsedNode,
  parseAllDocuments,
  type YAMLError,
} from 'yaml';
import { quote } from '../contracts/parse.ts';
import { FILE_LIMITS } from './cluster-file.ts';
import { type Place, problem, Unreadable } from './problem.ts';
import { textOf } from './text.ts';

export interface Entry {
  key: string;
  at: Place;
  value: Tree;
}

/** A YAML or JSON value with aliases and merge keys resolved. Every scalar is its text: `010` is not 10, nor `no` false. */
export type Tree = {
  at: Place;
  /** About how many characters it would take to write out without aliases. */
  size: number;
  /** An alias refers to it. */
  shared?: boolean;
} & (
  | { kind: 'nothing'; text: string }
  | { kind: 'text'; text: string }
  | { kind: 'list'; items: Tree[] }
  | { kind: 'map'; entries: Entry[] }
);

const HINTS: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT:
    'Other lines are indented with spaces, so how far this tab reaches is not clear. Use spaces.',
  TAG_RESOLVE_FAILED: 'Quorate knows no tags. Write the value itself.',
  BLOCK_AS_IMPLICIT_KEY:
    'Check the indentation here and on the next line, and quote a value that holds ": ".',
};

/** The documents of a file, other than the empty ones. */
export function treesOf(file: string, bytes: Uint8Array): Tree[] {
  const start = { file, line: 1, column: 1 };
  if (bytes.length > FILE_LIMITS.bytes)
    throw new Unreadable(problem(start, `it is over the limit of ${FILE_LIMITS.bytes} bytes`, 'Split it.'));
  const { text, columnOf } = textOf(bytes);
  if (text.includes('\0'))
    throw new Unreadable(problem(start, 'it is not text in UTF-8 or UTF-16', 'Save it as UTF-8.'));
  if (text.startsWith('```'))
    throw new Unreadable(problem(start, 'it begins with a Markdown fence', 'Delete the lines with ```.'));

  const lineCounter = new LineCounter();
  const placeOf = (offset: number): Place => {
    const { line, col } = lineCounter.linePos(offset);
    return { file, line, column: columnOf(line, col) };
  };
  const options = {
    lineCounter,
    prettyErrors: false,
    uniqueKeys: false,
    resolveKnownTags: false,
    merge: false,
  };
  const reading = { text, placeOf, expandedChars: 0 };
  return parseAllDocuments(text, { ...options, schema: 'core' }).flatMap(({ contents, errors, warnings }) => {
    const [fault] = [...errors, ...warnings];
    if (fault) {
      const hint = HINTS[fault.code] ?? 'Check the indentation, brackets and quotes here and just before.';
      throw new Unreadable(problem(placeOf(fault.pos[0]), `not YAML or JSON: ${fault.message}`, hint));
    }
    const tree = treeOf(contents, reading);
    return tree.kind === 'nothing' ? [] : tree;
  });
}

/** What the documents of one file share. */
interface Reading {
  text: string;
  placeOf(offset: number): Place;
  /** What its aliases have stood for so far. */
  expandedChars: number;
}

/** Marks of a file that has been through a word processor or a Windows code page. In a comment they do no harm. */
function checkWriting(written: string, at: Place): void {
  if (written.includes('\ufffd'))
    throw new Unreadable(
      problem(at, `${quote(written)} holds bytes that are not UTF-8`, 'Save it as UTF-8.'),
    );
  if (/^([\w-]+=)?[“”„‘’]/.test(written))
    throw new Unreadable(
      problem(at, `${quote(written)} is in typographic quotes`, 'Use straight ones, or none.'),
    );
}

function treeOf(contents: ParsedNode | null, reading: Reading): Tree {
  const anchors = new Map<string, Tree>();
  const sizeOf = (trees: Tree[]) => trees.reduce((sum, { size }) => sum + size, 1);

  function resolve(name: string, at: Place): Tree {
    const tree = anchors.get(name);
    if (!tree) {
      const hint = 'An anchor must be complete before its alias, and in the same document.';
      throw new Unreadable(problem(at, `there is no anchor ${quote(`&${name}`)}`, hint));
    }
    reading.expandedChars += tree.size;
    if (reading.expandedChars > FILE_LIMITS.expandedChars) {
      const message = `its aliases expand to over ${FILE_LIMITS.expandedChars} characters`;
      throw new Unreadable(problem(at, message, 'Use fewer aliases within aliases.'));
    }
    tree.shared = true;
    return tree;
  }

  /** A map's own keys win over merged ones, and an earlier merge over a later one. */
  function merged(pairs: Entry[]): Entry[] {
    const entries = new Map<string, Entry>();
    for (const pair of pairs.filter(({ key }) => key !== '<<')) {
      const first = entries.get(pair.key);
      if (first) throw new Unreadable(givenTwice(first, pair));
      entries.set(pair.key, pair);
    }
    for (const { at, value } of pairs.filter(({ key }) => key === '<<')) {
      for (const source of value.kind === 'list' ? value.items : [value]) {
        if (source.kind !== 'map') throw new Unreadable(problem(at, '"<<" can merge only keys and values'));
        for (const entry of source.entries) if (!entries.has(entry.key)) entries.set(entry.key, entry);
      }
    }
    return [...entries.values()];
  }

  function build(node: Exclude<ParsedNode, Alias>, at: Place, depth: number): Tree {
    if (isScalar(node)) {
      const text = node.source;
      checkWriting(reading.text.slice(node.range[0], node.range[1]), at);
      return { kind: node.value === null ? 'nothing' : 'text', text, at, size: text.length + 1 };
    }
    if (isSeq(node)) {
      const items = node.items.map((item) => convert(item, at, depth + 1));
      return { kind: 'list', items, at, size: sizeOf(items) };
    }
    const entries = merged(
      node.items.map((pair) => {
        const key = convert(pair.key, at, depth + 1);
        if (key.kind === 'list' || key.kind === 'map') {
          const hint = 'If this is a template, fill it in first.';
          throw new Unreadable(problem(key.at, 'a key must be a single word', hint));
        }
        return { key: key.text, at: key.at, value: convert(pair.value, key.at, depth + 1) };
      }),
    );
    const keyChars = entries.reduce((sum, { key }) => sum + key.length, 0);
    return { kind: 'map', entries, at, size: keyChars + sizeOf(entries.map(({ value }) => value)) };
  }

  function convert(node: ParsedNode | null, near: Place, depth: number): Tree {
    if (!node) return { kind: 'nothing', text: '', at: near, size: 1 };
    const at = reading.placeOf(node.range[0]);
    if (depth > FILE_LIMITS.depth)
      throw new Unreadable(problem(at, `it is nested more than ${FILE_LIMITS.depth} deep`));
    if (isAlias(node)) return resolve(node.source, at);
    if (node.anchor) anchors.delete(node.anchor);
    const tree = build(node, at, depth);
    if (node.anchor) anchors.set(node.anchor, tree);
    return tree;
  }

  return convert(contents, reading.placeOf(0), 0);
}

export function givenTwice(first: Entry, again: Entry) {
  const spelling = first.key === again.key ? '' : ` as ${quote(first.key)}`;
  return problem(
    again.at,
    `${quote(again.key)} is given twice, first on line ${first.at.line}${spelling}`,
    again.key === 'name' ? 'Put a line of "---" between two clusters.' : 'Keep one of them.',
  );
}
