import type { ClusterView } from '../../shared/contracts/views.ts';
import type { Site } from './site.ts';

/** Runs shell lines, behind a prefix that enters a namespace if there is one, and returns what they print. */
export async function runShell(site: Site, wrapper: string[], ...lines: string[]) {
  const { code, stdout, stderr } = await site.spawn([...wrapper, 'sh', '-ec', lines.join('\n')]).exited;
  if (code !== 0) throw new Error(`${lines.join('; ')} failed: ${stderr}`);
  return stdout;
}

/** Runs the command that a hint ends in, as an operator would on that host. */
export function followHint(site: Site, { hint }: { hint: string }, wrapper: string[] = []) {
  const command = /run there: (.*)$/.exec(hint)?.[1];
  if (!command) throw new Error(`the hint ends in no command: ${hint}`);
  return runShell(site, wrapper, command);
}

/** Runs the `quorate` command in a hint that has this verb, with the host d as the new one, and returns its output. */
export async function followCommand(site: Site, { hint }: { hint: string }, verb: string) {
  const command = new RegExp(`quorate (${verb} [^"]*)`).exec(hint)?.[1];
  if (!command) throw new Error(`the hint has no command ${verb}: ${hint}`);
  const { code, stdout, stderr } = await site.cli(...command.replace('NEW', 'd').split(' '));
  if (code !== 0) throw new Error(`quorate ${command} failed: ${stdout}${stderr}`);
  return stdout;
}

/** Returns the members' reasons and the warnings of a view. */
export const allReasons = ({ members, warnings }: ClusterView) => [
  ...members.flatMap(({ reason }) => reason ?? []),
  ...warnings,
];
