// What it takes to follow docs/deployment.md on machines in namespaces.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import manifest from '../../package.json' with { type: 'json' };
import { example } from './docs.ts';
import { DEPOT, Machine } from './machine.ts';

export const guide = (name: string) => example('docs/deployment.md', name);
export const PACKAGE = `quorate-${manifest.version}.tgz`;
export const INSTALLED = '/usr/local/lib/node_modules/quorate';
export const LOGIN = guide('grant').split('\n')[0];
export const ETCD = / --data-dir=/;

/** These would reach beyond the namespaces. test/install has the real npm install the package. */
export const STAND_INS = {
  'apt-get': `case "$*" in
    *etcd-server*) ln -s ${DEPOT}/etcd /usr/local/bin ;;
    *nats-server*) ln -s ${DEPOT}/nats-server /usr/local/bin ;;
  esac`,
  npm: `[ "$1" != root ] || exec dirname ${INSTALLED}
    rm -rf ${INSTALLED}; mkdir -p ${INSTALLED}
    tar -xzf "$3" -C ${INSTALLED} --strip-components=1
    ln -s ${DEPOT}/node_modules ${INSTALLED}
    chmod +x ${INSTALLED}/${manifest.bin.quorate}
    ln -sf ${INSTALLED}/${manifest.bin.quorate} /usr/local/bin/quorate`,
  'apt-cache': 'cat /etc/candidate 2>/dev/null || echo "Candidate: 1.0.0-1"',
  journalctl: 'tail -n 8 /var/log/journal',
  curl: `for url; do :; done; cp "${DEPOT}/\${url##*/}" .`,
};

/** Empty machines at these addresses, with the two files that the guide starts from. */
export async function machinesAt(site, network, addresses: Record<string, string>, binds = {}) {
  execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', site.dir]);
  const machines: Record<string, Machine> = {};
  for (const [name, address] of Object.entries(addresses)) {
    const machine = await Machine.create(site, network, name, binds);
    await network.changeAddress(name, address);
    for (const [program, script] of Object.entries(STAND_INS)) await machine.addProgram(program, script);
    await machine.write('/usr/local/bin/systemctl.mjs', readFileSync('test/support/systemctl.mjs'));
    await machine.addProgram('systemctl', 'exec node /usr/local/bin/systemctl.mjs "$@"');
    for (const folder of ['/root', DEPOT]) {
      await copyFile(join(site.dir, PACKAGE), machine.path(`${folder}/${PACKAGE}`));
      await copyFile('compose/install.sh', machine.path(`${folder}/install.sh`));
    }
    machines[name] = machine;
  }
  return machines;
}
