import { expect, test } from 'vitest';
import { finish, runOf } from '../../services/cli/apply/carry-out.ts';
import { QuorateError } from '../../shared/contracts/errors.ts';

test('a cluster that is destroyed while apply runs has a code that says to apply again', async () => {
  const gone = new QuorateError({ code: 'unknown-cluster', message: '', hint: '' });
  const session = { quorate: { cluster: () => Promise.reject(gone) } };
  const run = runOf({ wanted: { name: 'prod' }, changes: [], underWay: [] });
  await expect(finish(session, run, 1000, () => 0)).rejects.toMatchObject({
    code: 'changed-meanwhile',
    message: 'prod was changed meanwhile, and is gone',
  });
});
