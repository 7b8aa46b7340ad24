import * as z from 'zod';
import type { Reason } from '../../contracts/errors.ts';
import { parseBody } from '../../contracts/parse.ts';
import { onOutage } from '../bus.ts';
import type { NatsBus } from './bus.ts';

// Only a NATS server's system account can ask for its settings or make it reload them. The accounts written by "access
// config --out" forward those two requests from these subjects. On any other bus, nobody answers them.
export const ASK_NODES = 'quorate.nodes.ask';
export const reloadNode = (id: string): string => `quorate.nodes.reload.${id}`;

/** A node reports these tags from its configuration, which shows which file it has loaded, and which version. */
export const TAGS = {
  folder: 'quorate-folder:',
  grants: 'quorate-grants:',
  secrets: 'quorate-secrets:',
} as const;

const Answer = z.object({
  server: z.object({ id: z.string(), name: z.string(), tags: z.array(z.string()).default([]) }),
  data: z.object({ config: z.object({ sync_always: z.boolean().default(false) }) }),
});

export interface BusNode {
  id: string;
  name: string;
  /** Whether the node has `sync_interval: always`. */
  syncs: boolean;
  folder: string | undefined;
  /** How many changes of access are in force on the node. */
  grants: number;
  /** Which secrets the node's passwords and certificates come from. */
  secrets: string | undefined;
}

/** Returns the nodes that answer, sorted by name. */
export async function askNodes(bus: NatsBus, expected?: number): Promise<BusNode[]> {
  const answers = await bus.gather(ASK_NODES, expected).catch(onOutage(() => []));
  const nodes = answers.flatMap((text) => {
    const answer = parseBody(Answer, text, Infinity);
    if (!answer.ok) return [];
    const { id, name, tags } = answer.value.server;
    const tag = (prefix: string) => tags.find((it) => it.startsWith(prefix))?.slice(prefix.length);
    const syncs = answer.value.data.config.sync_always;
    return [
      {
        id,
        name,
        syncs,
        folder: tag(TAGS.folder),
        secrets: tag(TAGS.secrets),
        grants: Number(tag(TAGS.grants) ?? 0),
      },
    ];
  });
  return nodes.sort((a, b) => a.name.localeCompare(b.name));
}

export const accessStale = (nodes: BusNode[]): Reason => ({
  code: 'bus-not-reloaded',
  message: `the latest grants and revocations are not in force on ${nodes.map(({ name }) => `the node ${name}`).join(' and ')}`,
  hint: 'Start the "quorate server" on that machine, which keeps the accounts of its node, or stop the node.',
});
