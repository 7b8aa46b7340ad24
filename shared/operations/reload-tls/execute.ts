import { TIMING } from '../../contracts/timing.ts';
import { awaitProxies } from '../../execution/await-proxies.ts';
import type { Execute } from '../../execution/context.ts';
import { waitForOwnEtcd } from '../../execution/errors.ts';
import { makeSafeToStop } from '../../execution/guarded-call.ts';

/** This only stops etcd. The agent then gives it a new key if one is due, and starts it. */
export const executeReloadTls: Execute<'reload-tls'> = async (action, context) => {
  const { own, clock, stillOpen } = context;
  const process = own.process();
  if (!process) return waitForOwnEtcd(action, own);
  if (!own.needsReload()) return { state: 'done' };
  const obstacle = (await own.checkRestart()) ?? own.checkTlsFiles();
  if (obstacle) return { state: 'outage', reason: obstacle };
  await awaitProxies(context);
  const safety = await makeSafeToStop(action, context);
  if (safety.state !== 'done') return safety;
  const checkedAt = clock.now();
  await process.restart(() => stillOpen() && clock.now() - checkedAt < TIMING.probeTimeoutMs);
  return { state: 'again' };
};
