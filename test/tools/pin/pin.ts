import type { Named } from './names.ts';

const HEAD =
  '# The public names that have been released. "npm run pin" adds to them. Never remove or change one.\n';
const WIDTH = 120;

export const parsePin = (text: string): Named[] =>
  [...text.matchAll(/^([^#\n].*?): (.+)/gm)].flatMap(([, place, names]) =>
    names.split(' ').map((name): Named => [place, name]),
  );

/** Formats names as lines of `place: name name …`, sorted and without duplicates. */
export function pinText(named: Named[]): string {
  const lines: string[] = [];
  for (const entry of [...new Set(named.map((it) => it.join('\n')))].sort()) {
    const [place, name] = entry.split('\n');
    const last = lines.at(-1);
    if (last?.startsWith(`${place}: `) && last.length + name.length < WIDTH)
      lines[lines.length - 1] += ` ${name}`;
    else lines.push(`${place}: ${name}`);
  }
  return `${HEAD}${lines.join('\n')}\n`;
}

/** Returns the pinned names that no longer exist. */
export function brokenBy(current: Named[], pinned: Named[]): string[] {
  const present = new Set(current.map((it) => it.join(': ')));
  return pinned.map((it) => it.join(': ')).filter((it) => !present.has(it));
}
