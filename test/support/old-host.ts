// A machine with an agent's folder, on which a test runs an etcd in one of the ways that people do.
import { join } from 'node:path';
import { build } from 'esbuild';
import { outputOf } from './docs.ts';
import { test as base, DEPOT, Machine } from './machine.ts';
import { CLI } from './site.ts';
import { until } from './until.ts';

export const [AGENT, ETCD, KEYS] = [900, 901, 902];
export const asUser = (uid: number, groups = [uid]) =>
  `setpriv --reuid=${uid} --regid=${uid} --groups=${groups}`;

class OldHost {
  readonly machine: Machine;

  constructor(machine: Machine) {
    this.machine = machine;
  }

  /** Calls a method of `OldEtcds` as the agent's user. Each call is a new process, as after a restart of the agent. */
  async call(...call: unknown[]) {
    const argv = [...asUser(AGENT).split(' '), 'node', `${DEPOT}/old-etcds.cjs`, JSON.stringify(call)];
    const { value, error } = JSON.parse(await outputOf(this.machine.launch(argv)));
    if (error) throw Object.assign(new Error(error.message), error);
    return value;
  }

  handOver(...flags: string[]) {
    return this.machine.launch([
      'node',
      `${DEPOT}/quorate.cjs`,
      'agent',
      'hand-over',
      '--dir',
      '/var/lib/quorate',
      ...flags,
    ]);
  }

  async waitingHandOver() {
    const command = this.handOver();
    await until(
      'root waits',
      async () => command.stdout.includes('Waiting') && !(await this.call('checkControl', 2380)),
    );
    return command;
  }

  /** Kills root's command itself. The test's own child is only the `nsenter` above it. */
  async killHandOver(command: { exited: Promise<unknown> }) {
    await this.machine.run('kill -9 $(cut -d " " -f 1 /var/lib/quorate-import/lock-2379-2380/lock)');
    await command.exited;
  }

  /** Starts a command line in the background, with its output in a log that only root can open. */
  background(line: string) {
    return this.machine.run('umask 077', `setsid --fork ${line} </dev/null >>/var/log/old.log 2>&1`);
  }

  serving() {
    return until('etcd serves', () =>
      this.machine.run('etcdctl endpoint health 2>&1 || ! tail /var/log/old.log'),
    );
  }

  etcds() {
    return this.machine.processes(/^\S+ \d+ \S*etcd( |$)/);
  }

  /** Lists the owner, group and mode of some files. */
  async access(...paths: string[]) {
    return (await this.machine.run(`stat -c '%u:%g %a' ${paths.join(' ')}`)).trim().split('\n');
  }

  /** Runs etcd on the data as the agent would, and returns the function that stops it. */
  async runAsAgent(dataDir: string) {
    await this.background(`${asUser(AGENT)} etcd --data-dir=${dataDir}`);
    await this.serving();
    const { pid } = await this.call('findListener', 2380);
    return async () => {
      await this.machine.run(`kill -9 ${pid}`);
      await until('etcd has exited', async () => !(await this.call('findListener', 2380)));
    };
  }
}

export const test = base.extend<{ host: OldHost }>({
  host: async ({ site, network }, use) => {
    const outfile = join(site.dir, 'old-etcds.cjs');
    await build({ entryPoints: ['test/support/old-etcds-main.ts'], outfile, bundle: true, platform: 'node' });
    const machine = await Machine.create(site, network, 'a', {
      [`${DEPOT}/old-etcds.cjs:ro`]: outfile,
      [`${DEPOT}/quorate.cjs:ro`]: CLI,
    });
    const identity = { v: 1, agent: 'a'.repeat(16), host: 'a', etcdDir: '/var/lib/quorate/etcd' };
    await machine.write('/var/lib/quorate/agent.json', JSON.stringify(identity), 0o600);
    await machine.run(
      `chown -R ${AGENT}:${AGENT} /var/lib/quorate`,
      'chmod 700 /var/lib/quorate',
      `install ${DEPOT}/etcd /usr/local/bin/etcd`,
      `install -d -m 700 -o ${ETCD} -g ${ETCD} /var/lib/etcd`,
    );
    await use(new OldHost(machine));
  },
});
