import type { Reason } from '../../contracts/errors.ts';
import { bytes } from '../../runtime/words.ts';

export const stillFull = (cluster: string, host: string, dbBytes: number, quota: number): Reason => ({
  code: 'still-full',
  host,
  message: `the NOSPACE alarm of ${cluster} stays, since the database on ${host} still takes ${bytes(dbBytes)} of its quota of ${bytes(quota)}`,
  hint: `Delete keys, which works under the alarm, or raise the quota (quorate restart ${cluster} --set quota-backend-bytes=N). Then: quorate defrag ${cluster}`,
});
