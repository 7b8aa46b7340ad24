// The `yaml` library resolves aliases and merge keys, but the data that it returns has no lines or columns. This module
// pairs that data with the nodes that it came from, so that every message can point into the file.

import { type Document, isAlias, isCollection, isMap, isNode, isScalar, isSeq, type Pair, visit } from 'yaml';
import { quote } from '../contracts/parse.ts';
import { FILE_LIMITS } from './cluster-file.ts';
import { InvalidFile, invalidFile, type Place, type Problem, problem } from './problem.ts';

export interface Value {
  /** The data is null, a string, an array or a Map. A scalar stays as it is written: `010` is not 10, nor `no` false. */
  data: unknown;
  at: Place;
  /** The text of a scalar, which tells the word `null` from no value at all. It is empty for a list or a map. */
  text: string;
  /** An alias refers to this value. */
  isAliased: boolean;
  /** Returns the items of a list, or none for any other value. */
  items(): Value[];
  /** Returns the entries of a map, merged ones included, or none for any other value. */
  entries(): Entry[];
}

export interface Entry {
  key: string;
  at: Place;
  value: Value;
}

export function duplicateKey(first: Omit<Entry, 'value'>, again: Omit<Entry, 'value'>): Problem {
  const spelling = first.key === again.key ? '' : ` as ${quote(first.key)}`;
  return problem(
    again.at,
    `${quote(again.key)} is given twice, first on line ${first.at.line}${spelling}`,
    again.key === 'name' ? 'Put a line of "---" between two clusters.' : 'Keep one of them.',
  );
}

const isMerge = ({ key }: Pair): boolean => isScalar(key) && key.addToJSMap !== undefined;

export function readDocument(document: Document, locateOffset: (offset: number) => Place): Value {
  const locate = (node: unknown) => locateOffset((isNode(node) && node.range?.[0]) || 0);
  const invalid = (node: unknown, message: string, hint?: string) => invalidFile(locate(node), message, hint);
  const anchors = new Map<string, unknown>();
  const aliasTargets = new Map<unknown, unknown>();
  const follow = (node: unknown) => (isAlias(node) ? aliasTargets.get(node) : node);
  const scalarText = (node: unknown) => (isScalar(node) ? (node.source ?? '') : '');
  const describeKey = ({ key }: Pair) => ({ key: scalarText(follow(key)), at: locate(key) });

  function listMergeSources({ value }: Pair): unknown[] {
    const source = follow(value);
    return isSeq(source) ? source.items.map(follow) : [source];
  }

  function checkKeys(pairs: Pair[]): void {
    const seen = new Map<string, Pair>();
    for (const pair of pairs) {
      if (isCollection(follow(pair.key)))
        throw invalid(pair.key, 'a key must be a single word', 'If this is a template, fill it in first.');
      const first = seen.get(describeKey(pair).key);
      if (first) throw new InvalidFile(duplicateKey(describeKey(first), describeKey(pair)));
      if (!isMerge(pair)) seen.set(describeKey(pair).key, pair);
      else if (!listMergeSources(pair).every(isMap))
        throw invalid(pair.key, '"<<" can merge only keys and values');
    }
  }

  /** Lists a map's own pairs and then the merged ones, so the first pair with a key is the one that counts. */
  const listPairs = (node: unknown): Pair[] =>
    isMap(node)
      ? [...node.items, ...node.items.filter(isMerge).flatMap(listMergeSources).flatMap(listPairs)]
      : [];

  visit(document, {
    Value(role, node) {
      if (node.anchor) anchors.set(node.anchor, node);
      if (isScalar(node) && (node.value !== null || role === 'key')) node.value = node.source;
    },
    Alias(_, alias, ancestors) {
      const target = anchors.get(alias.source);
      if (!isNode(target) || ancestors.includes(target)) {
        const hint = 'An anchor must be complete before its alias, and in the same document.';
        throw invalid(alias, `there is no anchor ${quote(`&${alias.source}`)}`, hint);
      }
      if (aliasTargets.set(alias, target).size > FILE_LIMITS.aliases)
        throw invalid(alias, `it has over ${FILE_LIMITS.aliases} aliases`, 'Split it.');
    },
  });
  visit(document, { Map: (_, { items }) => checkKeys(items) });
  const aliased = new Set(aliasTargets.values());

  function toValue(data: unknown, written: unknown, fallback: Place): Value {
    const node = follow(written);
    const at = node ? locate(node) : fallback;
    return {
      data,
      at,
      text: scalarText(node),
      isAliased: aliased.has(node),
      items: () =>
        Array.isArray(data) && isSeq(node)
          ? data.map((item, index) => toValue(item, node.items[index], at))
          : [],
      entries() {
        const pairs = new Map(
          listPairs(node)
            .toReversed()
            .map((pair) => [describeKey(pair).key, pair]),
        );
        return [...(data instanceof Map ? data : [])].map(([key, item]) => {
          const pair = pairs.get(key);
          return { key, at: locate(pair?.key), value: toValue(item, pair?.value, locate(pair?.key)) };
        });
      },
    };
  }

  try {
    const data = document.toJS({ mapAsMap: true, maxAliasCount: FILE_LIMITS.aliasExpansions });
    return toValue(data, document.contents, locateOffset(0));
  } catch (error) {
    if (!(error instanceof ReferenceError)) throw error;
    const message = `its aliases expand to over ${FILE_LIMITS.aliasExpansions} values`;
    throw invalid(document.contents, message, 'Use fewer aliases within aliases, or split it.');
  }
}
