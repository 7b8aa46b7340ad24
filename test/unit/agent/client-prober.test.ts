import { expect, test } from 'vitest';
import { ClientProber } from '../../../services/agent/health/client-prober.ts';

/** Each character of `probes` is a success, a refusal (`x`) or no answer (`u`). Returns a `!` for each report. */
async function reportsDuring(probes: string) {
  const stop = new AbortController();
  let reports = '';
  const clock = {
    after(_, wake) {
      reports += prober.failures() ? '!' : '.';
      if (reports.length === probes.length) stop.abort();
      setImmediate(wake);
      return () => undefined;
    },
  };
  const etcd = { probeClient: async () => ({ x: 'refused', u: 'unanswered' })[probes[reports.length]] };
  const target = { id: '1', clientUrl: 'http://10.0.0.1:2379' };
  const prober = new ClientProber({ clock, etcd } as never, () => [target] as never, Boolean);
  await prober.run(stop.signal, () => 1);
  return reports;
}

test.for([
  ['a few scattered failures are not reported', 'xx..x...x...xx', '..............'],
  ['three in a row are, until the next success', '.xxx..', '...!..'],
  ['a port that refuses two of three is reported without a break', 'xx.xx.xx.xx.xx.', '.......!!!!!!!!'],
  ['a port that is open again is cleared', 'xxxxxxxx........', '..!!!!!!!!......'],
  ['an etcd that answers again is cleared at once', 'uuuuuuuu..', '..!!!!!!..'],
])('%s', async ([, probes, reports]) => {
  expect(await reportsDuring(probes)).toBe(reports);
});
