import { expect } from 'vitest';
import { damageData, formWhole } from '../../support/health.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

test('the voter that is left of two survives a crash, although nothing has been written since', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  await formWhole(site, 'prod', ['a', 'b']);
  await (await site.quorate.send('prod', 'remove', { hosts: ['b'] })).wait();
  const { endpoints } = await site.quorate.cluster('prod');
  await damageData(site, 'prod', 'a', async () => undefined);
  await until(
    'it serves writes',
    async () => (await site.etcdctl(endpoints, 'put', 'k', 'v')).code === 0,
    30_000,
  );
  expect(await site.memberList(endpoints)).toMatchObject([{ host: 'a' }]);
});
