import type { z } from 'zod';
import { quote } from '../contracts/parse.ts';
import {
  ClusterKeys,
  FILE_LIMITS,
  FILE_VERSION,
  HeadKeys,
  NESTED_KEYS,
  OTHER_NAMES,
  WantedCluster,
} from './cluster-file.ts';
import { trimInvisible } from './cluster-file-values.ts';
import type { Entry, Value } from './document.ts';
import { indexByKey, nearestKey, normalizeKey } from './keys.ts';
import { parseFile } from './parse.ts';
import {
  collectProblems,
  formatPlace,
  InvalidFile,
  invalidFile,
  type Place,
  PROBLEMS_SHOWN,
  type Problem,
  problem,
} from './problem.ts';

export interface Source {
  file: string;
  bytes: Uint8Array;
}

export interface DeclaredCluster {
  wanted: WantedCluster;
  /** This is where the cluster begins. */
  at: Place;
  /**
   * Finds a key of the cluster, or a flag under that key. If the file has none, it returns where the cluster begins.
   */
  locate(key: string, flag?: string): Place;
}

const HEAD_KEYS = Object.keys(HeadKeys.shape);
const CLUSTER_KEYS = Object.keys(ClusterKeys.shape);

const findEntry = (entries: Entry[], key: string): Entry | undefined =>
  entries.find((entry) => entry.key === key) ??
  entries.find((entry) => normalizeKey(entry.key) === normalizeKey(key));

/** The format is checked first, because a later format may have any keys. */
function checkFormat(entries: Entry[]): void {
  const { value } = findEntry(entries, 'v') ?? {};
  const text = typeof value?.data === 'string' ? trimInvisible(value.data) : '';
  if (!value || text === `${FILE_VERSION}`) return;
  const later = /^[1-9]\d*$/.test(text);
  throw invalidFile(
    value.at,
    `v: this Quorate reads format ${FILE_VERSION}, not ${quote(text)}`,
    later ? 'Use a later Quorate.' : 'The version of etcd goes under "version".',
  );
}

/** Turns the value of one of a cluster's keys into the input that the schema expects. */
function toInput(key: string, value: Value): unknown {
  if (!(value.data instanceof Map)) return value.data;
  if (key === 'settings' || key === 'set') checkSettings(value.entries());
  const innerKeys = NESTED_KEYS.get(key);
  if (!innerKeys) return Object.fromEntries(value.data);
  const inner = indexByKey(value.entries(), innerKeys, `in "${key}"`);
  return Object.fromEntries([...inner].map(([name, entry]) => [name, entry.value.data]));
}

/** Any word could be a flag of etcd, so a key of the cluster that is indented too far would pass for one. */
function checkSettings(entries: Entry[]): void {
  for (const { key, at } of entries) {
    // zod would silently drop this key.
    if (key === '__proto__') throw invalidFile(at, `${quote(key)} is not the name of an etcd flag`);
    if (CLUSTER_KEYS.some((it) => normalizeKey(it) === normalizeKey(key))) {
      const message = `${quote(key)} is a key of the cluster, not a setting for etcd`;
      throw invalidFile(at, message, 'Indent it as far as "hosts".');
    }
  }
}

/** For a value that may take several shapes, this reports the faults of the shape that it comes nearest to. */
function listFaults(issue: z.core.$ZodIssue): { path: PropertyKey[]; message: string }[] {
  const inner =
    issue.code === 'invalid_union' && issue.errors.find((it) => it.some(({ path }) => path.length > 0));
  if (!inner) return [{ path: issue.path, message: issue.message.replace(/^Invalid input: /, '') }];
  return inner.flatMap(listFaults).map(({ path, message }) => ({ path: [...issue.path, ...path], message }));
}

function locateFault(cluster: Value, path: PropertyKey[], message: string): Problem {
  let value = cluster;
  for (const step of path)
    value = value.items()[Number(step)] ?? findEntry(value.entries(), String(step))?.value ?? value;
  const keys = path.flatMap((step) => (typeof step === 'string' ? step.slice(0, 80) : []));
  const isNullWord = value.data === null && /^null$/i.test(value.text);
  const hint = isNullWord ? 'If you mean the word "null", put it in quotes.' : undefined;
  return problem(value.at, `${keys.join('.')}: ${message}`, hint);
}

function locateKey(entries: Entry[], key: string, flag?: string): Place | undefined {
  const entry = findEntry(entries, key) ?? findEntry(entries, OTHER_NAMES[key] ?? key);
  if (!entry || flag === undefined) return entry?.at;
  const listed = entry.value
    .items()
    .find(({ text }) => normalizeKey(text).startsWith(`${normalizeKey(flag)}=`));
  return (listed ?? findEntry(entry.value.entries(), flag))?.at;
}

/** A value that should describe one cluster. In a map of clusters by name, `title` is the entry that holds it. */
interface Candidate {
  value: Value;
  title?: Entry;
}

function readCluster({ value, title }: Candidate): DeclaredCluster {
  const at = title?.at ?? value.at;
  if (!(value.data instanceof Map)) {
    const shape = Array.isArray(value.data) ? 'a list' : 'a single value';
    const found = value.data === null ? 'nothing' : shape;
    const hint =
      'A cluster is lines such as "name: prod" and "hosts: [a, b, c]", with a space after each colon.';
    throw invalidFile(value.at, `expected the keys of a cluster, not ${found}`, hint);
  }
  const entries = value.entries();
  checkFormat(entries);
  const known = indexByKey(entries, [...CLUSTER_KEYS, ...HEAD_KEYS], 'in a cluster');
  const input = [...known].flatMap(([key, entry]) =>
    HEAD_KEYS.includes(key) ? [] : [[key, toInput(key, entry.value)]],
  );

  const { data: wanted, error } = WantedCluster.safeParse({ name: title?.key, ...Object.fromEntries(input) });
  if (!wanted) {
    const faults = error.issues.slice(0, PROBLEMS_SHOWN).flatMap(listFaults).slice(0, PROBLEMS_SHOWN);
    throw new InvalidFile(...faults.map(({ path, message }) => locateFault({ ...value, at }, path, message)));
  }
  const named = known.get('name');
  if (title && named && trimInvisible(title.key).toLowerCase() !== wanted.name)
    throw invalidFile(named.at, `name: ${wanted.name} stands under ${quote(title.key)}`, 'Keep one name.');
  return { wanted, at, locate: (key, flag) => locateKey(entries, key, flag) ?? at };
}

/** A misspelt "clusters" counts too, because the message about it is more useful than one about a cluster's keys. */
function holdsClusters({ key, value: { data } }: Entry): boolean {
  if (['clusters', 'cluster'].includes(normalizeKey(key))) return true;
  return (
    (Array.isArray(data) || data instanceof Map) &&
    nearestKey(key, ['clusters', ...CLUSTER_KEYS]) === 'clusters'
  );
}

/** Splits a document, which may be one cluster, a list of clusters, or a map with the key "clusters". */
function splitDocument(document: Value): Candidate[] {
  if (Array.isArray(document.data)) return document.items().map((value) => ({ value }));
  const entries = document.entries();
  checkFormat(entries);
  const isOneCluster = !findEntry(entries, 'clusters') && findEntry(entries, 'hosts');
  if (isOneCluster || !entries.some(holdsClusters)) return [{ value: document }];

  // Beside the clusters, any key may hold an anchor that they use.
  const own = entries.filter(({ key, value }) => !value.isAliased || normalizeKey(key) === 'clusters');
  const known = indexByKey(own, ['clusters', ...HEAD_KEYS], 'at the top of a list of clusters');
  const clusters = known.get('clusters')?.value;
  if (Array.isArray(clusters?.data)) return clusters.items().map((value) => ({ value }));
  if (clusters?.data instanceof Map)
    return clusters.entries().map((title) => ({ value: title.value, title }));
  throw invalidFile((clusters ?? document).at, 'clusters: expected a list of clusters, or clusters by name');
}

function readDocuments({ file, bytes }: Source): Value[] {
  const documents = parseFile(file, bytes);
  if (documents.length > 0) return documents;
  const hint = 'To get a file for a cluster that exists: quorate status NAME --spec';
  throw invalidFile({ file, line: 1, column: 1 }, 'it is empty: it describes no cluster', hint);
}

/** Reads the clusters that the files describe, in order. If there is any problem, the caller must not act on them. */
export function readClusters(sources: Source[]): { clusters: DeclaredCluster[]; problems: Problem[] } {
  const problems: Problem[] = [];
  const candidates = sources
    .flatMap((source) => collectProblems(problems, () => readDocuments(source)))
    .flatMap((document) => collectProblems(problems, () => splitDocument(document)));
  const surplus = candidates[FILE_LIMITS.clusters];
  if (surplus) {
    const message = `${candidates.length} clusters are over the limit of ${FILE_LIMITS.clusters}`;
    return { clusters: [], problems: [problem(surplus.value.at, message, 'Apply fewer at a time.')] };
  }

  const clusters = new Map<string, DeclaredCluster>();
  for (const candidate of candidates) {
    // Without this, a huge value that every cluster refers to would be parsed and refused once for each of them.
    if (problems.length >= PROBLEMS_SHOWN) break;
    for (const cluster of collectProblems(problems, () => [readCluster(candidate)])) {
      const { name } = cluster.wanted;
      const first = clusters.get(name);
      if (!first) clusters.set(name, cluster);
      else {
        const message = `the cluster ${name} is described twice, first at ${formatPlace(first.at)}`;
        problems.push(problem(cluster.at, message, 'Keep one. Capitals do not make another name.'));
      }
    }
  }
  // A fault under an anchor is found once for each alias, and is reported once.
  const distinct = new Map(problems.map((it) => [it.message, it]));
  return { clusters: [...clusters.values()], problems: [...distinct.values()].slice(0, PROBLEMS_SHOWN) };
}
