import { Document, Scalar, visit } from 'yaml';
import { durationText } from '../contracts/duration.ts';
import type { ClusterView } from '../contracts/views.ts';
import { FILE_VERSION } from './cluster-file.ts';

/** A cluster as a file would describe it. Keys that would say "none" are there too, ready to be filled in. */
export function specOf(view: ClusterView) {
  const { everyMs, keep, keepDaily } = view.snapshots.schedule;
  return {
    v: FILE_VERSION,
    name: view.name,
    hosts: view.hosts,
    witnesses: view.witnesses,
    version: view.etcdVersion ?? undefined,
    settings: view.settings,
    snapshots: { every: durationText(everyMs), keep, keepDaily },
    metricsPort: view.metricsPort ?? 'off',
    tls: view.tls,
    ...(view.certTtlMs !== null && { san: view.san, certTtl: durationText(view.certTtlMs) }),
  };
}

/** What a terminal would act on, and what the reader would take for a plain space or for a slip. */
const UNSAFE = /(?! )[\p{C}\p{Z}\ufffd]/gu;

const escaped = (text: string): string =>
  text.replace(UNSAFE, (char) =>
    char
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );

function yamlOf(spec: object): string {
  // Whatever YAML 1.1 would misread is quoted too, since other programs may read the file.
  const document = new Document(spec, { compat: 'yaml-1.1' });
  visit(document, {
    Seq(_, list) {
      list.flow = true;
    },
    Scalar(_, scalar) {
      if (typeof scalar.value === 'string' && !/^[!-~]*$/.test(scalar.value))
        scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  const text = document.toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true });
  return text.split('\n').map(escaped).join('\n');
}

/** A file that applies as a no-op: one document for each cluster. */
export const specFile = (views: ClusterView[]): string =>
  views.length === 0
    ? yamlOf({ v: FILE_VERSION, clusters: [] })
    : views.map(specOf).map(yamlOf).join('---\n');
