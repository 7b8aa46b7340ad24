import { once } from 'node:events';
import { type IncomingMessage, type RequestOptions, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { until } from './until.ts';

/** Sends a request. Unlike `fetch`, it sends any `Host` header that it is given. */
async function open(url: string, options: RequestOptions = {}): Promise<IncomingMessage> {
  const [response] = await once(request(url, { agent: false, ...options }).end(), 'response');
  return response;
}

/** Sends one request, and parses the response's body if it is JSON. */
export async function call(url: string, options?: RequestOptions) {
  const response = await open(url, options);
  const { statusCode: status, headers } = response;
  const body = await text(response);
  return {
    status,
    headers,
    body: body && headers['content-type']?.includes('json') ? JSON.parse(body) : body,
  };
}

/** Reads server-sent events until the test ends. */
export async function listen(url: string, headers = {}, options: RequestOptions = {}) {
  const response = await open(url, { headers, ...options });
  const messages = [];
  const stream = {
    status: response.statusCode,
    /** The events that had data. */
    messages,
    lastId: undefined as string | undefined,
    ended: false,
    close: () => void response.destroy(),
    /** Waits for the first message whose data satisfies `holds`. */
    heard: (holds: (data) => unknown) =>
      until(`a message has ${holds}`, () => messages.find(({ data }) => holds(data))),
  };
  let rest = '';
  response.setEncoding('utf8').on('data', (piece) => {
    const blocks = (rest + piece).split('\n\n');
    rest = blocks.pop();
    for (const block of blocks) {
      const { id, event, data } = Object.fromEntries(
        [...block.matchAll(/^(\w+): (.*)$/gm)].map((it) => it.slice(1)),
      );
      stream.lastId = id ?? stream.lastId;
      if (data) messages.push({ id, event, data: JSON.parse(data) });
    }
  });
  for (const end of ['close', 'error']) response.on(end, () => Object.assign(stream, { ended: true }));
  onTestFinished(stream.close);
  return stream;
}

/** Scrapes the metrics, and returns their values by series. */
export async function metricsOf(url: string): Promise<Record<string, number>> {
  const { body } = await call(`${url}/metrics`);
  return Object.fromEntries(
    [...body.matchAll(/^([a-z].*) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]),
  );
}
