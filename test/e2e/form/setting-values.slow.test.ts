// Quorate's reading of a setting, against that of the etcd under test.

import { spawnSync } from 'node:child_process';
import { expect } from 'vitest';
import { backendQuotaBytes } from '../../../shared/contracts/settings.ts';
import { parseGoBoolean, parseGoDurationNs, parseGoInteger } from '../../../shared/etcd/go-values.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';

const TEXTS = [
  [
    'quota-backend-bytes',
    parseGoInteger,
    '8_589_934_592 0x_2f 0X2F 0b11 0o17 017 0_17 +5 -5 _1 1_ 1__0 08 0x 1e3 1.0 8GB',
  ],
  ['pre-vote', parseGoBoolean, '1 t T true True TRUE tRUE 0 f False yes on'],
  [
    'grpc-keepalive-interval',
    parseGoDurationNs,
    '0 -0 5 1h30m .5s 1.s +1µs 1μs 1us .s 1d 1H 1_0s 2562047h 2562048h',
  ],
] as const;

test.for(TEXTS)('etcd takes the same values for %s', ([flag, read, texts]) => {
  for (const text of texts.split(' ')) {
    // etcd parses every flag before it prints its version.
    const { status } = spawnSync(programs.etcd, [`--${flag}=${text}`, '--version']);
    expect(read(text) !== undefined, text).toBe(status === 0);
  }
});

test('etcd runs with the quota that Quorate reads', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a'], { pairs: 3 });
  for (const [index, quota] of ['8_589_934_592', '0x1_0000_0000', '030000000000'].entries()) {
    const set = { 'quota-backend-bytes': quota };
    const { endpoints } = await site.form(`c${index}`, ['a'], { set, tls: 'off' });
    const metrics = await (await fetch(`${endpoints[0]}/metrics`)).text();
    expect(Number(/^etcd_server_quota_backend_bytes (\S+)/m.exec(metrics)[1])).toBe(backendQuotaBytes(set));
  }
});
