/** Parses the output of `etcdctl member list`, and keeps its order. */
export function parseMemberList({
  code,
  stdout,
  stderr,
}: {
  code: number | null;
  stdout: string;
  stderr: string;
}) {
  if (code !== 0) throw new Error(`etcdctl member list failed: ${stderr}`);
  return stdout
    .trim()
    .split('\n')
    .map((line) => line.split(', '))
    .map(([id, , host, peerUrl, clientUrl, learner]) => ({
      id,
      host,
      peerUrl,
      clientUrl,
      learner: learner === 'true',
    }));
}
