// When a test here fails, mend the code and not the files: users' logs and certificates hold these values.

import { expect, test } from 'vitest';
import digests from '../../fixtures/v1/command-digests.json' with { type: 'json' };
import derived from '../../fixtures/v1/derived-values.json' with { type: 'json' };
import { commandDigests, derivedValues } from '../../tools/golden/stored-values.ts';

test('a command that is repeated after an upgrade has the digest that it had before', () => {
  expect(commandDigests()).toEqual(digests);
});

test('a secret gives the passwords and the CAs that it always gave', async () => {
  expect(await derivedValues()).toEqual(derived);
});
