import { expect, test, vi } from 'vitest';
import { Audit } from '../../../services/access/audit.ts';
import { DownloadLog } from '../../../services/controller/snapshots/download-log.ts';
import { BusError } from '../../../shared/bus/bus.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { Scene } from '../../support/scene.ts';

const olga = { role: 'operator', name: 'olga' } as const;

function withFullDisk() {
  const refusal = { code: 'server-disk-full', message: 'the disk is full', hint: '' } as const;
  const append = () => Promise.reject(new BusError(refusal.message, { refusal }));
  const { context, fleet } = Scene.formed('a');
  return {
    bus: { log: { appendOnce: append, appendAfter: append } },
    state: { fleet, input: () => context.input, catchUp: async () => undefined },
    ...{ clock: systemClock, random: systemRandom, log: { warn: vi.fn() } },
  };
}

test('while the log takes no events, only the control plane gets a credentials file', async () => {
  const deps = withFullDisk();
  const audit = new Audit(deps.bus, () => new Secret('one'), deps);
  const grant = { name: 'operator', role: 'operator', number: 1 };
  await expect(audit.recordDownload(grant, olga, undefined)).rejects.toThrow('the disk is full');
  await audit.recordDownload(grant, undefined, undefined);
  expect(deps.log.warn).toHaveBeenCalledOnce();
});

test('while the log takes no events, only a host and the control plane get a snapshot', async () => {
  const deps = withFullDisk();
  const downloads = new DownloadLog(deps);
  for (const chunk of [0, 1])
    await expect(downloads.record('prod', 's', chunk, olga)).rejects.toMatchObject({
      code: 'server-disk-full',
    });
  for (const caller of [{ role: 'host', name: 'a' }, undefined])
    await downloads.record('prod', 's', 0, caller);
  expect(deps.log.warn).toHaveBeenCalledOnce();
});
