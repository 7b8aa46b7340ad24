import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { expect } from 'vitest';
import { ansibleFor } from '../support/ansible.ts';
import { outputOf } from '../support/docs.ts';
import { ARCHIVE, emptyMachinesAt, guide, LOGIN, release } from '../support/guide.ts';
import { test } from '../support/machine.ts';

/** The number of changed tasks for each machine, from the recap of a run. */
const changesIn = (output: string) =>
  Object.fromEntries(
    [...output.matchAll(/^(\w+) +: ok=\d+ +changed=(\d+)/gm)].map(([, name, n]) => [name, Number(n)]),
  );

test('the playbook leads from empty hosts to a cluster, and its second run changes nothing', {
  timeout: 600_000,
}, async ({ site, network }) => {
  const addresses = { server: '10.0.0.5', a: '10.0.0.1', b: '10.0.0.2', c: '10.0.0.3' };
  const machines = await emptyMachinesAt(site, network, addresses);
  const folder = join(site.dir, 'ansible');
  const byAddress = Object.entries(addresses).map(([name, address]) => [address, machines[name]]);
  const [ansible, packages] = await Promise.all([
    ansibleFor(site, folder, Object.fromEntries(byAddress)),
    release(),
  ]);
  await mkdir(join(folder, 'dist'));
  await symlink(packages, join(folder, 'dist/release'));
  await symlink(resolve('compose'), join(folder, 'compose'));
  await writeFile(join(folder, 'inventory.yml'), guide('inventory'));
  await writeFile(join(folder, 'prod.yaml'), 'name: prod\nhosts: [a, b, c]\n');
  const play = (flags = '') => outputOf(ansible(`${guide('playbook')} ${flags}`));
  const ask = async (command: string) =>
    JSON.parse(await machines.server.run(LOGIN, `quorate ${command} --json`));
  const services = () =>
    Promise.all(Object.values(machines).map((it) => it.processes(/quorate (agent|server)$| --data-dir=/)));

  const first = await play('--verbose');
  expect(Object.values(changesIn(first))).toEqual(Array(4).fill(expect.toSatisfy((n) => n > 0)));
  expect(first, 'no token is printed').not.toMatch(/[\w-]{300}/);
  expect(await machines.server.run(LOGIN, guide('use'))).toContain('greeting\nhello\n');
  expect(await ask('hosts')).toMatchObject([1, 2, 3].map((n) => ({ zone: `rack-${n}` })));

  const running = await services();
  expect(changesIn(await play())).toEqual({ server: 0, a: 0, b: 0, c: 0 });
  expect(await services()).toEqual(running);

  await writeFile(join(folder, 'prod.yaml'), 'name: prod\nhosts: [a, b, c]\nsnapshots: { every: 7h }\n');
  expect(changesIn(await play('--check --start-at-task "Apply each file"'))).toEqual({ server: 1 });
  expect(await machines.server.run(LOGIN, 'quorate status prod --spec')).not.toContain('7h');

  const changed = guide('inventory').replace('rack-3', 'rack-4, QUORATE_SPARE: true');
  await writeFile(join(folder, 'inventory.yml'), changed);
  expect(changesIn(await play('--limit c')).c).toBeGreaterThan(0);
  expect(await machines.c.read('/etc/quorate/agent.env')).toContain(
    "QUORATE_ZONE='rack-4'\nQUORATE_SPARE='true'\n",
  );

  // A list of checksums that was saved on Windows is still checked.
  await mkdir(join(folder, 'other'));
  await symlink(join(packages, ARCHIVE), join(folder, 'other', ARCHIVE));
  await writeFile(join(folder, 'other/SHA256SUMS'), `\ufeff${'0'.repeat(64)} *./${ARCHIVE}\r\n`);
  await writeFile(join(folder, 'inventory.yml'), guide('inventory').replace('dist/release', 'other'));
  expect(await ansible(`${guide('playbook')} --limit c`).exited).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('and should have 0000'),
  });

  // The failed run may have changed the host, so going back to the earlier inventory runs the installer.
  await writeFile(join(folder, 'inventory.yml'), changed);
  expect(await play('--limit c')).toMatch(/TASK \[Record what was installed\].*\nchanged: \[c\]/);
});
