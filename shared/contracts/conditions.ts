import * as z from 'zod';
import { STAGES, Stage } from './events.ts';
import { Name } from './names.ts';
import { quote } from './parse.ts';

type ParsedCondition =
  | { kind: 'available' }
  | { kind: 'healthy' }
  | { kind: 'settled' }
  | { kind: 'voters' | 'members'; count: number }
  | { kind: 'hosts'; hosts: string[] }
  | { kind: 'member'; host: string; stage: Stage };

/** Something that a gate can wait for, with the text that it was parsed from. */
export type Condition = ParsedCondition & { text: string };

const FORMS = 'available, healthy, settled, voters=N, members=N, hosts=a,b or member/HOST=STAGE';

/** Returns the parsed condition, or a string that says what is wrong with it. */
function parseConditionText(text: string): ParsedCondition | string {
  if (text === 'available' || text === 'healthy' || text === 'settled') return { kind: text };
  const [, key = '', value = ''] = /^([^=]*)=(.*)$/.exec(text) ?? [];
  if (key === 'voters' || key === 'members') {
    return /^[1-9]\d?$/.test(value) ? { kind: key, count: Number(value) } : 'the count must be from 1 to 99';
  }
  if (key === 'hosts') {
    const hosts = z.array(Name).safeParse(value.split(',')).data;
    if (!hosts) return 'give host names, separated by commas';
    return new Set(hosts).size === hosts.length ? { kind: key, hosts } : 'a host is named twice';
  }
  if (key.startsWith('member/')) {
    const host = Name.safeParse(key.slice('member/'.length)).data;
    const stage = Stage.safeParse(value).data;
    if (host === undefined) return 'give a host name after "member/"';
    return stage ? { kind: 'member', host, stage } : `the stage must be one of ${STAGES.join(', ')}`;
  }
  return `use ${FORMS}`;
}

export const Condition = z
  .string()
  .max(1024)
  .transform((text, context): Condition => {
    const parsed = parseConditionText(text);
    if (typeof parsed !== 'string') return { ...parsed, text };
    context.addIssue(`${quote(text)} is not a condition: ${parsed}`);
    return z.NEVER;
  });
