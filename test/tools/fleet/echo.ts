import { plainClient, serverCredentials } from './logins.ts';

/** Answers `echo.N` with N bytes. */
export async function echo(dir: string) {
  const nats = await plainClient(await serverCredentials(dir, 'control-plane'));
  const bytes = Buffer.alloc(1 << 20, 'x');
  nats.subscribe('echo.*', {
    callback: (_, message) => void message.respond(bytes.subarray(0, Number(message.subject.slice(5)))),
  });
  await nats.flush();
  console.log('ready');
}
