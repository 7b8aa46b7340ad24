import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

/** Returns every module that is loaded together with `entry`. Imports of types and dynamic imports load nothing. */
function listLoaded(entry: string): string[] {
  const loaded = new Set([entry]);
  for (const path of loaded) {
    if (!path.endsWith('.ts')) continue;
    const imports = readFileSync(path, 'utf8').matchAll(
      /^(?:import|export) (?!type )[^;(]*?\bfrom '([^']+)'/gm,
    );
    for (const [, name] of imports) loaded.add(name.startsWith('.') ? join(dirname(path), name) : name);
  }
  return [...loaded];
}

test.for([
  ['services/server/server.ts', true],
  ['services/cli/main.ts', false],
  ['services/cli/commands/agent-run.ts', false],
  ['services/cli/apply/run.ts', false],
  ['services/server/backup/save.ts', false],
  ['shared/sdk/index.ts', false],
])('%s loads the X.509 library: %s', ([entry, loads]) => {
  expect(listLoaded(entry).includes('@peculiar/x509')).toBe(loads);
});
