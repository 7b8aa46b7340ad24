import { type Program, provide } from '../../shared/binaries/index.ts';

const VARIABLES: Record<Program, string> = {
  etcd: 'QUORATE_TEST_ETCD',
  etcdctl: 'QUORATE_TEST_ETCDCTL',
  'nats-server': 'QUORATE_TEST_NATS_SERVER',
};

/** Fetches the servers once, before the workers start. The workers inherit the variables. */
export default async function setup(): Promise<void> {
  // A variable that is already set wins, so that the same tests can run against other versions.
  const unset = (Object.keys(VARIABLES) as Program[]).filter((program) => !process.env[VARIABLES[program]]);
  const paths = await provide(unset, { onProgress: (line) => process.stderr.write(`${line}\n`) });
  for (const program of unset) process.env[VARIABLES[program]] = paths[program];
}
