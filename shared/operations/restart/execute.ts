import { TIMING } from '../../contracts/timing.ts';
import { isVersion } from '../../etcd/version.ts';
import { awaitProxies } from '../../execution/await-proxies.ts';
import type { Execute } from '../../execution/context.ts';
import { waitForOwnEtcd } from '../../execution/errors.ts';
import { makeSafeToStop } from '../../execution/guarded-call.ts';
import { prepareForVersion } from '../upgrade/execute.ts';

/** This only stops etcd. The agent then starts it, as it would any member that is not running. */
export const executeRestart: Execute<'restart'> = async (action, context) => {
  const { own, assignment, clock, stillOpen } = context;
  const process = own.process();
  if (!own.needsRestart()) return { state: 'done' };
  if (!process) return waitForOwnEtcd(action, own);
  const failure = await own.checkLaunch();
  if (failure) return { state: 'blocked', reason: failure };
  const obstacle = await own.checkRestart();
  if (obstacle) return { state: 'outage', reason: obstacle };

  const self = own.endpoint();
  const { etcdVersion = process.version() } = assignment.spec;
  if (self && !isVersion(process.version(), etcdVersion)) {
    const prepared = await prepareForVersion(self, etcdVersion, context);
    if (prepared.state !== 'done') return prepared;
  }

  await awaitProxies(context);
  const safety = await makeSafeToStop(action, context);
  if (safety.state !== 'done') return safety;
  const checkedAt = clock.now();
  await process.restart(() => stillOpen() && clock.now() - checkedAt < TIMING.probeTimeoutMs);
  return { state: 'again' };
};
