// etcd's configuration file is not simply its flags with colons. It ignores unknown keys silently, its values are
// typed, and a few of its defaults differ.

import { EXPERIMENTAL, type Flag, findFlag } from '../../../shared/etcd/flag-table.ts';
import { parseValue } from '../../../shared/etcd/flags.ts';

type Value = string | bigint | boolean | string[];
interface Tree {
  [key: string]: Value | Tree;
}

/** Returns a flag's value as the file takes it. A flag takes a duration such as `1m30s`, and the file takes nanoseconds. */
function toConfigValue(flag: Flag, text: string): Value | undefined {
  if (flag.kind === 'list') return text === '' ? [] : text.split(',');
  return flag.kind === 'retention' ? text : parseValue(flag, text);
}

function listConfigKeys(name: string, { configKeys, experimentalConfigKeys, variable }: Flag): string[] {
  if (variable) return [];
  return (name.startsWith(EXPERIMENTAL) && experimentalConfigKeys) || configKeys || [name];
}

/** These are the defaults of the flags, which the file does not share. Without the gateway, etcd has no JSON API. */
const FLAG_DEFAULTS = { 'enable-grpc-gateway': 'true', 'auto-compaction-mode': 'periodic' };

/** Texts are always quoted and in ASCII, because etcd reads YAML 1.1, where `no` is false and U+2028 ends a line. */
const quoteText = (text: string): string =>
  JSON.stringify(text).replace(
    /[^ -~]/gu,
    (char) => `\\U${char.codePointAt(0)?.toString(16).padStart(8, '0')}`,
  );

const formatLines = (tree: Tree): string[] =>
  Object.entries(tree).flatMap(([key, value]) => {
    if (Array.isArray(value)) return `${key}: [${value.map(quoteText).join(', ')}]`;
    if (typeof value === 'object') return [`${key}:`, ...formatLines(value).map((line) => `  ${line}`)];
    return `${key}: ${typeof value === 'string' ? quoteText(value) : value}`;
  });

/** Returns a file that configures etcd as these flags do, and the flags that such a file cannot express. */
export function buildEtcdConfig(flags: Record<string, string>): { text: string; leftOut: string[] } {
  const top: Tree = {};
  const sections: Record<string, Tree> = {};
  const leftOut: string[] = [];
  for (const [name, text] of Object.entries({ ...FLAG_DEFAULTS, ...flags })) {
    const flag = findFlag(name);
    const keys = flag ? listConfigKeys(name, flag) : [];
    const value = flag && toConfigValue(flag, text);
    if (value === undefined || keys.length === 0) {
      leftOut.push(`--${name}=${text}`);
      continue;
    }
    for (const key of keys) {
      const [outer = '', inner] = key.split('.');
      if (inner === undefined) top[outer] = value;
      else sections[outer] = { ...sections[outer], [inner]: value };
    }
  }
  const lines = [
    '# Start etcd in this folder, with no other flag: etcd --config-file etcd.yaml',
    '# Durations that are bare numbers are in nanoseconds, but heartbeat-interval and election-timeout in milliseconds.',
    ...leftOut.map((arg) => `# This file has no place for ${quoteText(arg)}`),
    ...formatLines({ ...top, ...sections }),
  ];
  return { text: `${lines.join('\n')}\n`, leftOut };
}
