import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { shellQuote } from '../../shared/terminal/print.ts';
import { folderFor } from '../tools/matrix/programs.ts';
import type { Machine } from './machine.ts';
import type { Site } from './site.ts';

/** This is the last line of releases that runs on the Python 3.11 of Debian 12. */
const ANSIBLE = '2.19';

/** Returns the folder with Ansible's programs. The first call installs them with pip, into Quorate's cache. */
async function ansiblePrograms() {
  const folder = folderFor(`ansible-core-${ANSIBLE}`);
  // A virtual environment cannot be moved into place, so a file says that it is complete.
  const complete = join(folder, 'complete');
  if (!existsSync(complete)) {
    await rm(folder, { recursive: true, force: true });
    await promisify(execFile)('python3', ['-m', 'venv', folder]);
    await promisify(execFile)(join(folder, 'bin/pip'), ['install', '--quiet', `ansible-core==${ANSIBLE}.*`]);
    await writeFile(complete, '');
  }
  return join(folder, 'bin');
}

/**
 * Returns a function that runs shell lines in `folder`, with Ansible on PATH. In place of ssh, Ansible gets a script
 * that runs its commands on the machine with the address that it asks for.
 */
export async function ansibleFor(site: Site, folder: string, machines: Record<string, Machine>) {
  const programs = await ansiblePrograms();
  const cases = Object.entries(machines).map(
    ([address, machine]) => `${address}) exec ${machine.wrapper().map(shellQuote).join(' ')} sh -c "$2" ;;`,
  );
  const ssh = join(folder, 'ssh');
  await mkdir(folder, { recursive: true });
  await writeFile(ssh, `#!/bin/sh\nshift $(($# - 2))\ncase $1 in\n${cases.join('\n')}\nesac\nexit 255\n`, {
    mode: 0o755,
  });
  const env = {
    PATH: `${programs}:${process.env.PATH}`,
    LC_ALL: 'C.UTF-8',
    ANSIBLE_HOME: join(folder, 'home'),
    ANSIBLE_SSH_EXECUTABLE: ssh,
    ANSIBLE_SSH_ARGS: '',
    ANSIBLE_SSH_TRANSFER_METHOD: 'piped',
    ANSIBLE_PIPELINING: 'true',
    ANSIBLE_REMOTE_USER: 'root',
    // A machine shares /root and /tmp with the test's own.
    ANSIBLE_REMOTE_TMP: '/var/lib/ansible',
    ANSIBLE_PYTHON_INTERPRETER: '/usr/bin/python3',
    // A loaded machine must not pass for one that is unreachable.
    ANSIBLE_TIMEOUT: '120',
  };
  return (line: string) => site.spawn(['sh', '-ec', `cd ${shellQuote(folder)}\n${line}`], env);
}
