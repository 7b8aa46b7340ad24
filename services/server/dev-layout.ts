import { join } from 'node:path';
import * as z from 'zod';
import { Port, PortRange } from '../../shared/contracts/address.ts';
import { QuorateError } from '../../shared/contracts/errors.ts';
import { DEFAULT_LISTEN } from '../../shared/contracts/listen.ts';
import { readJson, writeJson } from '../../shared/runtime/files.ts';
import { bindError } from '../../shared/runtime/network.ts';

export const LOOPBACK = DEFAULT_LISTEN.address;

const DEFAULT_HOSTS = 3;
const FIRST_MEMBER_PORT = 2379;
/** This is enough for five clusters on each host. */
const PORTS_PER_HOST = 10;
const BLOCKS_TRIED = 500;

const DevLayout = z.object({
  v: z.literal(1),
  natsPort: Port,
  hosts: z.array(z.object({ name: z.string(), ports: PortRange })),
});
type DevLayout = z.infer<typeof DevLayout>;

/** Finds the first block of `size` free ports at or after `from`. */
async function findFreePorts(from: number, size: number): Promise<PortRange> {
  for (let first = from; first < from + size * BLOCKS_TRIED; first += size) {
    const errors = await Promise.all(
      Array.from({ length: size }, (_, offset) => bindError(LOOPBACK, first + offset)),
    );
    if (errors.every((error) => error === undefined)) return { first, last: first + size - 1 };
  }
  throw new QuorateError({
    code: 'port-busy',
    message: `found no ${size} free ports from ${from} on`,
    hint: 'Stop some of the programs that hold them.',
  });
}

/** Assigns and stores the ports of a dev folder. Hosts keep theirs between runs, since etcd's member list has them. */
export async function ensureDevLayout(dir: string, hostCount: number | undefined): Promise<DevLayout> {
  const path = join(dir, 'dev.json');
  const known = await readJson(path, DevLayout);
  const hosts = [...(known?.hosts ?? [])];
  while (hosts.length < (hostCount ?? (known ? 0 : DEFAULT_HOSTS))) {
    const from = (hosts.at(-1)?.ports.last ?? FIRST_MEMBER_PORT - 1) + 1;
    hosts.push({
      name: String.fromCharCode(97 + hosts.length),
      ports: await findFreePorts(from, PORTS_PER_HOST),
    });
  }
  const natsPort = (await findFreePorts(known?.natsPort ?? DEFAULT_LISTEN.port, 1)).first;
  const layout: DevLayout = { v: 1, natsPort, hosts };
  await writeJson(path, layout);
  return layout;
}
