import { rm, writeFile } from 'node:fs/promises';

/** A restore tool that answers questions, and restores only while its gate is open. The gate starts shut. */
export async function gatedTool(path: string, tool: string) {
  const gate = `${path}.open`;
  const script = `case "$*" in *--data-dir=*) until [ -e '${gate}' ]; do sleep 0.05; done ;; esac\nexec '${tool}' "$@"`;
  await writeFile(path, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { open: () => writeFile(gate, ''), shut: () => rm(gate, { force: true }) };
}
