import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { join } from 'node:path';
import { paginateListObjectsV2, S3 } from '@aws-sdk/client-s3';
import { getSeaweed } from '../tools/matrix/programs.ts';
import type { Site } from './site.ts';
import { until } from './until.ts';

const BUCKET = 'backups';
const credentials = { accessKeyId: 'quorate', secretAccessKey: 'only-for-tests' };

/** Returns or resolves to true if it has dealt with the request itself. */
type Fault = (request: IncomingMessage, response: ServerResponse) => unknown;

export const s3Error =
  (status: number, code: string): Fault =>
  (_, response) =>
    response
      .writeHead(status)
      .end(
        `<?xml version="1.0" encoding="UTF-8"?><Error><Code>${code}</Code><Message>Modelled.</Message></Error>`,
      );

export const OUTAGES = {
  resets: ({ socket }) => socket.destroy(),
  hangs: () => true,
  overloaded: s3Error(503, 'SlowDown'),
} satisfies Record<string, Fault>;

async function startSeaweed(site: Site) {
  const dir = join(site.dir, 'seaweed');
  await mkdir(dir);
  const identity = { accessKey: credentials.accessKeyId, secretKey: credentials.secretAccessKey };
  await writeFile(
    join(dir, 's3.json'),
    JSON.stringify({ identities: [{ name: 'all', credentials: [identity], actions: ['Admin'] }] }),
  );
  const ports = Object.fromEntries(
    ['master', 'volume', 'filer', 's3'].map((part) => [part, site.ports.take(2)]),
  );
  const flags = [
    ...Object.entries(ports).flatMap(([part, port]) => [
      `-${part}.port=${port}`,
      `-${part}.port.grpc=${port + 1}`,
    ]),
    ...['filer', 's3'].map((part) => `-${part}.localSocket=${dir}/${part}.sock`),
    ...['-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-master.telemetry=false', '-s3.port.iceberg=0'],
    ...['-master.volumeSizeLimitMB=1024', '-volume.max=50'],
  ];
  site.services.set(
    's3',
    site.spawn([await getSeaweed(), 'server', `-dir=${dir}/`, '-s3', `-s3.config=${dir}/s3.json`, ...flags]),
  );
  return ports.s3;
}

/**
 * Starts a real S3 server on loopback, and points the site's processes at it. They reach it through a proxy, which
 * records their requests and can inject faults. The functions that this returns go around the proxy.
 */
export async function startObjectStore(site: Site, prefix = 'site/one') {
  const port = await startSeaweed(site);
  const client = new S3({
    endpoint: `http://127.0.0.1:${port}`,
    region: 'us-east-1',
    credentials,
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
  });
  await until('the bucket exists', () => client.createBucket({ Bucket: BUCKET }));
  // SeaweedFS acknowledges its first object at once, and holds the second until it has been up for 15 seconds.
  for (const Key of ['other/one', 'other/two'])
    await until('the bucket takes objects', () =>
      client.putObject({ Bucket: BUCKET, Key, Body: Buffer.alloc(1000) }),
    );

  let fault: Fault | undefined;
  const requests: string[] = [];
  const proxy = createServer(async (incoming, response) => {
    const { method, url: path, headers } = incoming;
    requests.push(`${method} ${decodeURIComponent(path)}`);
    if (await fault?.(incoming, response)) return;
    const outgoing = request({ host: '127.0.0.1', port, method, path, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(outgoing.on('error', () => response.destroy()));
    response.on('close', () => response.writableFinished || outgoing.destroy());
  });
  const proxyPort = site.ports.take();
  await once(proxy.listen(proxyPort, '127.0.0.1'), 'listening');
  site.onClose(() => [proxy.close().closeAllConnections(), client.destroy()]);
  const env = {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${proxyPort}`,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  Object.assign(site.moreEnv, env);

  const url = `s3://${BUCKET}/${prefix}`;
  const object = (key: string) => ({ Bucket: BUCKET, Key: `${prefix}/${key}` });
  return {
    url,
    env,
    /** Where the store itself listens, for whoever needs no faults. */
    directEndpoint: `http://127.0.0.1:${port}`,
    flags: ['--snapshot-store', url],
    requests,
    /** Without a fault, this ends the last one, and with it the requests that it has left hanging. */
    inject(next?: Fault) {
      fault = next;
      if (!next) proxy.closeAllConnections();
    },
    async keys(pattern = /./) {
      const keys: string[] = [];
      for await (const { Contents = [] } of paginateListObjectsV2(
        { client },
        { Bucket: BUCKET, Prefix: `${prefix}/` },
      ))
        keys.push(...Contents.map(({ Key }) => Key.slice(prefix.length + 1)));
      return keys.filter((key) => pattern.test(key));
    },
    get: async (key: string) =>
      Buffer.from(await (await client.getObject(object(key))).Body.transformToByteArray()),
    put: (key: string, Body: Uint8Array) => client.putObject({ ...object(key), Body }),
    delete: (key: string) => client.deleteObject(object(key)),
    openUploads: async () => (await client.listMultipartUploads({ Bucket: BUCKET })).Uploads ?? [],
  };
}
export type ObjectStore = Awaited<ReturnType<typeof startObjectStore>>;
