// The archive and the .deb on machines that have their own /usr, with the real dpkg, tar and curl.

import { execFileSync } from 'node:child_process';
import { expect } from 'vitest';
import { outputOf } from '../support/docs.ts';
import {
  ARCHIVE,
  addNpm,
  DEB,
  ETCD,
  exampleWith,
  guide,
  LOGIN,
  machinesAt,
  NPM_INSTALLED,
  NPM_PACKAGE,
} from '../support/guide.ts';
import { DEPOT, type Machine, test } from '../support/machine.ts';
import { until } from '../support/until.ts';

const AGENT = /quorate agent$/;

/** Gives a machine a database for dpkg that has the libraries which the machine really has. */
async function addDpkg(machine: Machine) {
  const fields = ['Package', 'Status', 'Maintainer', 'Architecture', 'Version'].map(
    (it) => `${it}: \${${it}}\n`,
  );
  const format = `${fields.join('')}Description: a library\n\n`;
  const libraries = ['libc6', 'libstdc++6', 'libgcc-s1', 'libatomic*'];
  await machine.write(
    '/var/lib/dpkg/status',
    execFileSync('dpkg-query', ['--show', '--showformat', format, ...libraries]),
  );
  await machine.run('mkdir /var/lib/dpkg/info /var/lib/dpkg/updates');
}

/** Makes, in /root/next, the packages of another build of the same version. */
const NEXT_BUILD = `mkdir next; cd next
  tar -xzf ../${ARCHIVE}; echo next >$(echo quorate-*)/BUILD; tar -c quorate-* | gzip -1 >archive.tar.gz
  dpkg-deb --raw-extract ../${DEB} tree; build=$(ls tree/usr/lib/quorate)
  mv tree/usr/lib/quorate/$build tree/usr/lib/quorate/next
  find tree -lname "*/$build/*" | while read -r link; do ln -sfn "$(readlink $link | sed s/$build/next/)" $link; done
  dpkg-deb -Znone --build tree package.deb; rm -r tree quorate-*`;

test('a host goes from npm to the archive and to the .deb, and loses that, while its etcd runs on', {
  timeout: 400_000,
}, async ({ site, network }) => {
  const { server, a } = await machinesAt(site, network, { server: '10.0.0.5', a: '10.0.0.1' });
  await Promise.all([server.run(guide('server'), guide('grant')), addNpm(a), addDpkg(a), a.run(NEXT_BUILD)]);
  await a.write('/root/a.json', await server.read('/root/a.json'), 0o600);
  await a.run(`sh install.sh agent ${NPM_PACKAGE} QUORATE_CREDENTIALS=a.json`);
  await server.run(LOGIN, guide('form').replace('a,b,c', 'a'));
  const etcd = await a.processes(ETCD);
  expect(etcd).toHaveLength(1);
  await a.run('rm /usr/local/bin/node /usr/local/bin/npm');

  /** There is one copy of Quorate, which is the one on PATH and the one that the agent runs. */
  async function expectOnly(folder: RegExp) {
    const places = `${NPM_INSTALLED} /usr/local/lib/quorate/quorate-* /usr/lib/quorate/*`;
    const copies = (await a.run(`ls -d ${places} 2>/dev/null || true`)).trim().split('\n');
    expect(copies).toEqual([expect.stringMatching(folder)]);
    expect(await a.run('realpath $(command -v quorate quorate-setup)')).toContain(`${copies[0]}/bin/quorate`);
    await until('the agent runs that copy', async () =>
      (await a.processes(AGENT)).join().includes(copies[0]),
    );
    expect(await a.processes(ETCD)).toEqual(etcd);
  }

  await a.run(`sh install.sh agent ${ARCHIVE}`);
  await expectOnly(/^\/usr\/local\/lib\/quorate\/quorate-\d/);
  expect(await a.run('cat /usr/local/share/bash-completion/completions/quorate')).toBe(
    await a.run('quorate completion bash'),
  );

  // A run that fails has not restarted the agent, which therefore keeps the files of its own release.
  const [running] = /\/usr\/local\/lib\/quorate\/[^/]+/.exec((await a.processes(AGENT))[0]);
  await a.run('if sh install.sh agent next/archive.tar.gz QUORATE_MISSPELT=1; then exit 1; fi');
  await a.run(`test -e ${running}/node_modules/etcd3/package.json`, 'quorate-setup agent');
  await expectOnly(/quorate-next$/);

  await a.run(`sh install.sh agent https://files.example/${DEB}`);
  await expectOnly(/^\/usr\/lib\/quorate\/\d/);
  expect(
    await a.run('find /etc/systemd -name "quorate-*" ! -name "*.enabled"', 'find /usr/local -xtype l'),
  ).toBe('');
  expect((await a.launch(['sh', 'install.sh', 'agent', ARCHIVE]).exited).stderr).toContain(
    'dpkg --remove quorate',
  );

  await a.run('dpkg --install next/package.deb');
  await expectOnly(/^\/usr\/lib\/quorate\/next$/);
  // dpkg has deleted the files of the running agent, so even a run that fails restarts it.
  await a.run(`if sh install.sh agent ${DEB} QUORATE_MISSPELT=1; then exit 1; fi`);
  await expectOnly(/^\/usr\/lib\/quorate\/\d/);
  await server.run(LOGIN, 'quorate wait prod --for healthy --timeout 60s');

  await a.run('dpkg --purge quorate', 'test ! -e /usr/bin/quorate', 'test -e /etc/quorate/agent.env');
  expect([await a.processes(AGENT), await a.processes(ETCD)]).toEqual([[], etcd]);
  expect(await server.run(LOGIN, guide('use'))).toContain('greeting\nhello\n');
});

test('dpkg alone replaces what npm has installed, and quorate-setup then joins', async ({
  site,
  network,
}) => {
  const { server, a } = await machinesAt(site, network, { server: '10.0.0.5', a: '10.0.0.1' });
  const [token] = await Promise.all([
    server.run(`${guide('server')} >&2`, guide('token')),
    addNpm(a),
    addDpkg(a),
  ]);
  await a.run(`npm install --global ${NPM_PACKAGE}`, 'rm /usr/local/bin/node /usr/local/bin/npm');
  expect(await a.run(guide('deb', token))).toContain('its bus lets it in');
  expect(await a.run(`test ! -e ${NPM_INSTALLED}`, 'command -v quorate')).toBe('/usr/bin/quorate\n');
});

test('a package that is damaged, or is not the one that was named, installs nothing', async ({
  site,
  network,
}) => {
  const { a } = await machinesAt(site, network, { a: '10.0.0.1' });
  await a.run(
    'mkdir cut',
    'cp SHA256SUMS cut',
    `head -c 100000 ${ARCHIVE} | tee short.tar.gz >cut/${ARCHIVE}`,
    'cp -r cut windows',
    `sed '1s/^/\\xef\\xbb\\xbf/; s,  ,  ./,; s/$/\\r/' SHA256SUMS >windows/SHA256SUMS`,
  );
  for (const [args, complaint] of [
    [[`cut/${ARCHIVE}`], 'and should have'],
    [[`windows/${ARCHIVE}`], `and should have ${(await a.read('/root/SHA256SUMS')).slice(0, 64)}.`],
    [['short.tar.gz'], 'does not list short.tar.gz, so it is not checked'],
    [['short.tar.gz'], 'short.tar.gz is damaged'],
    [[`https://files.example/${ARCHIVE}`, `QUORATE_SHA256=${'0'.repeat(64)}`], 'and should have 0000'],
    [['https://files.example/other.tar.gz'], 'other.tar.gz could not be downloaded'],
  ] as const) {
    const result = await a.launch(['sh', 'install.sh', 'agent', ...args]).exited;
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(complaint) });
  }
  await a.run('test ! -e /usr/local/lib/quorate', 'test ! -e /etc/quorate');
});

test('the steps for setting up by hand lead to a cluster that an application can use', async ({
  site,
  network,
}) => {
  const manual = (name: string, token?: string) => exampleWith('docs/manual-setup.md', name, token);
  const programs = ['etcd', 'nats-server'].map((name) => `ln -s ${DEPOT}/${name} /usr/local/bin`);
  const { server, a } = await machinesAt(site, network, { server: '10.0.0.5', a: '10.0.0.1' });
  await Promise.all(
    [server, a].map((it) => it.run('mkdir -p /usr/local/lib', manual('unpack'), ...programs)),
  );
  await server.launch(['sh', '-c', manual('server')]).printed('ready on');
  const token = (await server.run(manual('access'))).trim().split('\n').at(-1);
  a.launch(['sh', '-c', manual('agent', token)]);
  await until(
    'a is online',
    async () => JSON.parse(await server.run(LOGIN, 'quorate hosts --json'))[0]?.online,
  );
  const lines = [manual('form').replace('a,b,c', 'a'), manual('app'), manual('certificate')];
  expect(await outputOf(server.launch(['sh', '-c', lines.join('\n')]))).toMatch(/^OK$/m);
});
