import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import type { AgentSetup, Site } from './site.ts';
import { until } from './until.ts';

type Call = 'memberAdd' | 'memberPromote' | 'moveLeader' | 'memberRemove';
/** At `before` the call is about to be sent. At `after` it has taken effect, and the agent has yet to see the reply. */
type Moment = 'before' | 'after' | 'failed';

interface Crossing {
  /** The host whose agent makes the call. */
  host: string;
  call: Call;
  moment: Moment;
  error?: string;
}

interface Held extends Crossing {
  release(): void;
  /** Gives the agent an error, as if the call was never sent or its reply was lost. */
  fail(): void;
}

/**
 * Records every call by which an agent changes a cluster, and can hold an agent at a chosen one. Start agents with
 * `setup`.
 */
export async function tripwire(site: Site) {
  const crossings: Crossing[] = [];
  const holds: { call: Call; moment: Moment; held?: Held }[] = [];
  const port = site.ports.take();
  const server = createServer(async (request, response) => {
    // An agent may be killed in mid-request.
    const crossing = (await json(request).catch(() => undefined)) as Crossing | undefined;
    if (!crossing) return;
    crossings.push(crossing);
    const hold = holds.find((it) => !it.held && it.call === crossing.call && it.moment === crossing.moment);
    if (!hold) return response.end();
    hold.held = {
      ...crossing,
      release: () => response.end(),
      fail: () => response.end('the connection was lost'),
    };
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  site.onClose(() => server.close().closeAllConnections());

  const preload = new URL('./tripwire-preload.mjs', import.meta.url);
  const at = (moment: Moment) => crossings.filter((it) => it.moment === moment);
  return {
    setup: { env: { NODE_OPTIONS: `--import=${preload}`, TRIPWIRE_PORT: `${port}` } } satisfies AgentSetup,
    /** Returns the calls that agents set out to make, in order. */
    attempted: () => at('before').map(({ call }) => call),
    /** Returns the calls that etcd carried out, in order. */
    effective: () => at('after').map(({ call }) => call),
    /** Holds the next agent that gets to this point. The returned function waits until one has. */
    hold(call: Call, moment: Moment) {
      const hold: (typeof holds)[number] = { call, moment };
      holds.push(hold);
      return () => until(`an agent is held ${moment} ${call}`, () => hold.held);
    },
  };
}
