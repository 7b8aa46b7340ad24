import { unescapeOctal } from './paths.ts';

/** A line of fstab, or a mount unit. */
export interface MountEntry {
  /** A device, a tag such as `UUID=…`, or for a bind mount a folder. */
  source: string;
  point: string;
  options: string[];
}

/** Returns the entries that name a mount point. Like `mount`, it skips malformed lines. */
export function parseFstab(text: string): MountEntry[] {
  return text.split('\n').flatMap((line) => {
    // A quoted tag may hold spaces: LABEL="etcd data".
    const fields = line.trim().match(/^[A-Z]+=("[^"]*"|'[^']*')(?=[ \t])|[^ \t]+/g) ?? [];
    const [source, point, type, options = ''] = fields.map(unescapeOctal);
    if (!source || fields[0]?.startsWith('#') || !point?.startsWith('/') || type === 'swap') return [];
    return { source, point, options: options.split(',').filter(Boolean) };
  });
}
