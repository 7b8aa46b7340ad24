import { Document, Scalar, visit } from 'yaml';
import { formatDuration } from '../contracts/duration.ts';
import type { ClusterView } from '../contracts/views.ts';
import { FILE_VERSION } from './cluster-file.ts';

/** Describes a cluster as a file would. Keys with empty values are included, ready to be filled in. */
export function toSpec(view: ClusterView) {
  const { everyMs, keep, keepDaily } = view.snapshots.schedule;
  const policy = view.autopilot?.policy;
  return {
    v: FILE_VERSION,
    name: view.name,
    hosts: view.hosts,
    witnesses: view.witnesses,
    version: view.etcdVersion ?? undefined,
    settings: view.settings,
    snapshots: { every: formatDuration(everyMs), keep, keepDaily },
    policy: policy && {
      replaceAfter: formatDuration(policy.replaceAfterMs),
      autoDefrag: policy.autoDefrag,
      autoMoveLeader: policy.autoMoveLeader,
      continuousBackup: policy.continuousBackup,
    },
    metricsPort: view.metricsPort ?? 'off',
    tls: view.tls,
    ...(view.certTtlMs !== null && { san: view.san, certTtl: formatDuration(view.certTtlMs) }),
  };
}

/** A terminal would act on these characters, or `apply` would read them as a plain space or as a wrong encoding. */
const UNSAFE = /(?! )[\p{C}\p{Z}\ufffd]/gu;

const escapeUnsafe = (text: string): string =>
  text.replace(UNSAFE, (char) =>
    char
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );

function toYaml(spec: object): string {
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
  return text.split('\n').map(escapeUnsafe).join('\n');
}

/** Returns a file with one document for each cluster. Applying it changes nothing. */
export const formatSpecFile = (views: ClusterView[]): string =>
  views.length === 0
    ? toYaml({ v: FILE_VERSION, clusters: [] })
    : views.map(toSpec).map(toYaml).join('---\n');
