import type { z } from 'zod';
import { quote } from '../contracts/parse.ts';
import {
  ClusterKeys,
  FILE_LIMITS,
  FILE_VERSION,
  HeadKeys,
  OTHER_NAMES,
  ScheduleKeys,
  WantedCluster,
} from './cluster-file.ts';
import { trimmed } from './cluster-file-values.ts';
import { byKey, folded, nearestKey } from './keys.ts';
import {
  collecting,
  type Place,
  PROBLEMS_SHOWN,
  type Problem,
  placeText,
  problem,
  Unreadable,
} from './problem.ts';
import { type Entry, type Tree, treesOf } from './tree.ts';

export interface Source {
  file: string;
  bytes: Uint8Array;
}

export interface Declared {
  wanted: WantedCluster;
  /** Where the cluster begins. */
  at: Place;
  /** Where it has a key, or a flag under that key. Failing that, where it begins. */
  placeOf(key: string, flag?: string): Place;
}

const HEAD_KEYS = Object.keys(HeadKeys.shape);
const CLUSTER_KEYS = Object.keys(ClusterKeys.shape);
const SCHEDULE_KEYS = Object.keys(ScheduleKeys.shape);

const withKey = (tree: Tree, key: string): Entry | undefined =>
  tree.kind === 'map' ? tree.entries.find((entry) => folded(entry.key) === key) : undefined;

/** Comes before all else, since a later format may have any keys. */
function checkFormat(tree: Tree): void {
  const { value } = withKey(tree, 'v') ?? {};
  const text = value?.kind === 'text' ? trimmed(value.text) : '';
  if (!value || text === `${FILE_VERSION}`) return;
  const later = /^[1-9]\d*$/.test(text);
  throw new Unreadable(
    problem(
      value.at,
      `v: this Quorate reads format ${FILE_VERSION}, not ${quote(text)}`,
      later ? 'Use a later Quorate.' : 'The version of etcd goes under "version".',
    ),
  );
}

function plain(tree: Tree): unknown {
  switch (tree.kind) {
    case 'nothing':
      return null;
    case 'text':
      return tree.text;
    case 'list':
      return tree.items.map(plain);
    case 'map':
      return Object.fromEntries(tree.entries.map(({ key, value }) => [key, plain(value)]));
  }
}

/** The tree with its keys in their proper spelling. */
function respelt(tree: Tree & { kind: 'map' }, valid: string[], where: string): Tree & { kind: 'map' } {
  const entries = [...byKey(tree.entries, valid, where)].map(([key, entry]): Entry => {
    const { value } = entry;
    if (value.kind !== 'map') return { ...entry, key };
    if (key === 'settings' || key === 'set') checkSettings(value.entries);
    return {
      ...entry,
      key,
      value: key === 'snapshots' ? respelt(value, SCHEDULE_KEYS, 'in "snapshots"') : value,
    };
  });
  return { ...tree, entries };
}

/** Any word could be a flag of etcd, so a key of the cluster that is indented too far would pass for one. */
function checkSettings(entries: Entry[]): void {
  for (const { key, at } of entries) {
    // zod would drop it without a word.
    if (key === '__proto__')
      throw new Unreadable(problem(at, `${quote(key)} is not the name of an etcd flag`));
    if (CLUSTER_KEYS.some((it) => folded(it) === folded(key))) {
      const message = `${quote(key)} is a key of the cluster, not a setting for etcd`;
      throw new Unreadable(problem(at, message, 'Indent it as far as "hosts".'));
    }
  }
}

/** Of the shapes that a value may take, the one that it comes nearest to has the useful complaint. */
function faultsOf(issue: z.core.$ZodIssue): { path: PropertyKey[]; message: string }[] {
  const inner =
    issue.code === 'invalid_union' && issue.errors.find((it) => it.some(({ path }) => path.length > 0));
  if (!inner) return [{ path: issue.path, message: issue.message.replace(/^Invalid input: /, '') }];
  return inner.flatMap(faultsOf).map(({ path, message }) => ({ path: [...issue.path, ...path], message }));
}

function problemAt(cluster: Tree, path: PropertyKey[], message: string): Problem {
  let tree = cluster;
  for (const step of path) {
    const below =
      tree.kind === 'list'
        ? tree.items[Number(step)]
        : tree.kind === 'map' && tree.entries.find(({ key }) => key === step)?.value;
    tree = below || tree;
  }
  const keys = path.flatMap((step) => (typeof step === 'string' ? step.slice(0, 80) : []));
  const hint =
    tree.kind === 'nothing' && /^null$/i.test(tree.text)
      ? 'If you mean the word "null", put it in quotes.'
      : undefined;
  return problem(tree.at, `${keys.join('.')}: ${message}`, hint);
}

function placeOf(cluster: Tree, key: string, flag?: string): Place | undefined {
  const entry = withKey(cluster, folded(key)) ?? withKey(cluster, folded(OTHER_NAMES[key] ?? key));
  if (!entry || flag === undefined) return entry?.at;
  const { value } = entry;
  if (value.kind !== 'list') return withKey(value, folded(flag))?.at;
  return value.items.find((it) => it.kind === 'text' && folded(it.text).startsWith(`${folded(flag)}=`))?.at;
}

/** `title` is the key that it stands under, in a map by name. */
function clusterOf(given: Tree, title?: Entry): Declared {
  const at = title?.at ?? given.at;
  if (given.kind !== 'map') {
    const found = { nothing: 'nothing', list: 'a list', text: 'a single value' }[given.kind];
    const hint =
      'A cluster is lines such as "name: prod" and "hosts: [a, b, c]", with a space after each colon.';
    throw new Unreadable(problem(given.at, `expected the keys of a cluster, not ${found}`, hint));
  }
  checkFormat(given);
  const spelt = respelt(given, [...CLUSTER_KEYS, ...HEAD_KEYS], 'in a cluster');
  const entries = spelt.entries.filter(({ key }) => !HEAD_KEYS.includes(key));
  const named = withKey(spelt, 'name');
  if (title && !named)
    entries.push({ key: 'name', at, value: { kind: 'text', text: title.key, at, size: 0 } });
  const tree = { ...spelt, at, entries };

  const { data: wanted, error } = WantedCluster.safeParse(plain(tree));
  if (!wanted) {
    const faults = error.issues.slice(0, PROBLEMS_SHOWN).flatMap(faultsOf).slice(0, PROBLEMS_SHOWN);
    throw new Unreadable(...faults.map(({ path, message }) => problemAt(tree, path, message)));
  }
  if (title && named && trimmed(title.key).toLowerCase() !== wanted.name)
    throw new Unreadable(
      problem(named.at, `name: ${wanted.name} stands under ${quote(title.key)}`, 'Keep one name.'),
    );
  return { wanted, at, placeOf: (key, flag) => placeOf(tree, key, flag) ?? at };
}

/** The parts of a document that should each be a cluster. */
function partsOf(document: Tree): { tree: Tree; title?: Entry }[] {
  if (document.kind === 'list') return document.items.map((tree) => ({ tree }));
  if (document.kind !== 'map') return [{ tree: document }];
  checkFormat(document);
  const holdsClusters = ({ key, value }: Entry) =>
    folded(key) === 'clusters' ||
    // Misspelt, it is still better answered as a list of clusters than as one.
    ((value.kind === 'list' || value.kind === 'map') &&
      nearestKey(key, ['clusters', ...CLUSTER_KEYS]) === 'clusters');
  const single = !withKey(document, 'clusters') && withKey(document, 'hosts');
  if (single || !document.entries.some((it) => holdsClusters(it) || folded(it.key) === 'cluster'))
    return [{ tree: document }];

  const valid = ['clusters', ...HEAD_KEYS];
  // Beside the clusters, any key may hold an anchor that they use.
  const isTemplate = ({ key, value }: Entry) => value.shared && folded(key) !== 'clusters';
  const own = document.entries.filter((entry) => !isTemplate(entry));
  const { value: clusters = document } =
    byKey(own, valid, 'at the top of a list of clusters').get('clusters') ?? {};
  if (clusters.kind === 'list') return clusters.items.map((tree) => ({ tree }));
  if (clusters.kind === 'map' && clusters !== document)
    return clusters.entries.map((title) => ({ tree: title.value, title }));
  throw new Unreadable(problem(clusters.at, 'clusters: expected a list of clusters, or clusters by name'));
}

function documentsOf({ file, bytes }: Source): Tree[] {
  const documents = treesOf(file, bytes);
  if (documents.length > 0) return documents;
  const hint = 'To get a file for a cluster that exists: quorate status NAME --spec';
  throw new Unreadable(problem({ file, line: 1, column: 1 }, 'it is empty: it describes no cluster', hint));
}

/** The clusters that files describe, in their order. With any problem, they are not to be acted on. */
export function readClusters(sources: Source[]): { clusters: Declared[]; problems: Problem[] } {
  const problems: Problem[] = [];
  const parts = sources
    .flatMap((source) => collecting(problems, () => documentsOf(source)))
    .flatMap((document) => collecting(problems, () => partsOf(document)));
  const surplus = parts[FILE_LIMITS.clusters];
  if (surplus) {
    const message = `${parts.length} clusters are over the limit of ${FILE_LIMITS.clusters}`;
    return { clusters: [], problems: [problem(surplus.tree.at, message, 'Apply fewer at a time.')] };
  }

  const clusters = new Map<string, Declared>();
  for (const { tree, title } of parts) {
    for (const cluster of collecting(problems, () => [clusterOf(tree, title)])) {
      const { name } = cluster.wanted;
      const first = clusters.get(name);
      if (!first) clusters.set(name, cluster);
      else {
        const message = `the cluster ${name} is described twice, first at ${placeText(first.at)}`;
        problems.push(problem(cluster.at, message, 'Keep one. Capitals do not make another name.'));
      }
    }
  }
  // A fault under an anchor is met once for each alias.
  const distinct = new Map(problems.map((it) => [it.message, it]));
  return { clusters: [...clusters.values()], problems: [...distinct.values()].slice(0, PROBLEMS_SHOWN) };
}
