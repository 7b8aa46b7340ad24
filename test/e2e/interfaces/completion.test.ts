import { expect } from 'vitest';
import { testCompletion } from '../../support/shells.ts';
import { test } from '../../support/test.ts';

testCompletion(['bash']);

test('completion offers no names and no error if the bus is absent, is frozen or has no server', async ({
  site,
}) => {
  const complete = (...flags: string[]) => site.cli('__complete', '--', 'status', ...flags, '');
  const nothing = { code: 0, stdout: 'none\n', stderr: '' };
  expect(await complete()).toMatchObject(nothing);
  expect(await complete('--credentials', site.dir)).toMatchObject(nothing);
  (await site.startNats()).signal('SIGSTOP');
  expect(await complete()).toMatchObject(nothing);
  site.services.get('nats').signal('SIGCONT');
  expect(await complete()).toMatchObject(nothing);
});
