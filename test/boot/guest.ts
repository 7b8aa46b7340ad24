import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmod, cp, mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { shellQuote } from '../../shared/terminal/print.ts';
import { outputOf } from '../support/docs.ts';
import { ARCHIVE, NPM_STAND_IN, release } from '../support/guide.ts';
import { DEPOT } from '../support/machine.ts';
import type { Network } from '../support/network.ts';
import type { Child } from '../support/process.ts';
import type { Site } from '../support/site.ts';
import { until } from '../support/until.ts';
import { DEPENDENCIES, DOWNLOADS, serveDownloads } from './downloads.ts';
import { baseImage } from './image.ts';

/** Those of the bus and of etcd. */
const PORTS = [4222, 2379, 2380];
const MIRROR = `QUORATE_DOWNLOAD_MIRROR=${DOWNLOADS}`;

/** `until`, for what an emulated core has to do first. It asks seldom, to leave it time for that. */
export const eventually = <T>(what: string, probe: () => T | Promise<T>) =>
  until(what, probe, 20 * 60_000, 5000);

/**
 * Debian under QEMU, with one emulated core. QEMU runs in a namespace of the network, and passes the ports of the bus
 * and of etcd in and out, so that the guest is one more of its hosts. Its data disk has an empty file system.
 */
export class Guest {
  readonly #site: Site;
  readonly #address: string;
  /** The addresses of the other machines, which alone it can reach. */
  readonly #neighbours: string[];
  #hasUserData = false;
  #inNamespace: string[];
  #image: string;
  #downloads: string;
  #qemu: Child;

  private constructor(site: Site, address: string, neighbours: string[]) {
    this.#site = site;
    this.#address = address;
    this.#neighbours = neighbours;
  }

  static async create(site: Site, network: Network, address: string, neighbours: string[]) {
    const guest = new Guest(site, address, neighbours);
    guest.#inNamespace = ['ip', 'netns', 'exec', (await network.addHost('guest')).namespace];
    await network.changeAddress('guest', address);
    guest.#image = await baseImage();
    guest.#downloads = await serveDownloads(site);
    await guest.#makeDisks();
    await guest.#standInForNpm();
    return guest;
  }

  #path(name: string) {
    return join(this.#site.dir, 'guest', name);
  }

  #exec(program: string, ...args: string[]) {
    execFileSync(program, args, { cwd: this.#path(''), stdio: ['ignore', 'ignore', 'pipe'] });
  }

  /** Only before the first boot. */
  async #putOnDisk(path: string, content: string | Buffer, mode = 0o600) {
    await writeFile(this.#path('file'), content);
    await chmod(this.#path('file'), mode);
    this.#exec('debugfs', '-w', '-R', `write file ${path}`, 'root.img');
  }

  async #makeDisks() {
    await mkdir(this.#path(''));
    this.#exec('cp', '--sparse=always', join(this.#image, 'root.img'), '.');
    this.#exec('mkfs.ext4', '-q', '-L', 'etcd', 'data.img', '4G');
    this.#exec('ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', 'key');
    await this.#putOnDisk('/root/.ssh/authorized_keys', await readFile(this.#path('key.pub')));
    await this.#putOnDisk('/root/.npmrc', `registry=${DOWNLOADS}/npm/\naudit=false\nupdate-notifier=false\n`);
  }

  /** An emulated npm takes five minutes for each install, so a script stands in for it until a test deletes that. */
  async #standInForNpm() {
    await this.#putOnDisk('/usr/local/bin/npm', `#!/bin/sh -e\n${NPM_STAND_IN}\n`, 0o755);
    const tree = this.#path('tree');
    for (const path of DEPENDENCIES)
      await cp(path, join(tree, DEPOT, path), { recursive: true, filter: (it) => !it.endsWith('/.bin') });
    const commands = (await readdir(tree, { recursive: true, withFileTypes: true })).map((entry) => {
      const source = join(entry.parentPath, entry.name);
      const target = source.slice(tree.length);
      return entry.isDirectory() ? `mkdir "${target}"` : `write "${source}" "${target}"`;
    });
    const isNew = (command: string) => command.includes(DEPOT);
    await writeFile(this.#path('commands'), `${commands.filter(isNew).join('\n')}\n`);
    this.#exec('debugfs', '-w', '-f', 'commands', 'root.img');
  }

  /** cloud-init runs only at the boot that follows this. */
  async setUserData(text: string) {
    await this.#putOnDisk('/var/lib/cloud/seed/nocloud/meta-data', 'instance-id: guest\n');
    await this.#putOnDisk('/var/lib/cloud/seed/nocloud/user-data', text);
    this.#hasUserData = true;
  }

  #network() {
    const [address, neighbours] = [this.#address, this.#neighbours];
    // QEMU runs this for each connection that the guest makes.
    const relay = 'cmd:socat -';
    return [
      `user,restrict=on,ipv6=off,net=10.0.0.0/24,host=10.0.0.254,dns=10.0.0.253,dhcpstart=${address}`,
      'model=virtio-net-pci',
      'hostfwd=tcp:127.0.0.1:22-:22',
      ...PORTS.map((port) => `hostfwd=tcp:${address}:${port}-:${port}`),
      ...neighbours.flatMap((ip) =>
        PORTS.map((port) => `guestfwd=tcp:${ip}:${port}-${relay} TCP:${ip}:${port},,nodelay`),
      ),
      `guestfwd=tcp:${new URL(DOWNLOADS).host}:80-${relay} UNIX:${this.#downloads}`,
    ].join(',');
  }

  /** Returns once root can log in, which may be long before the boot has finished. */
  async powerOn({ dataDisk = true } = {}) {
    const kernelLine = [
      'root=/dev/vda rw console=ttyS0 quiet',
      // With these, QEMU translates a program's code once, and not for each process.
      'norandmaps mitigations=off',
      `systemd.setenv=${MIRROR}`,
      this.#hasUserData ? '' : 'cloud-init=disabled',
    ];
    const options = {
      accel: 'tcg',
      smp: '1',
      m: '2048',
      display: 'none',
      serial: 'stdio',
      monitor: `unix:${this.#path('monitor')},server,nowait`,
      kernel: join(this.#image, 'vmlinuz'),
      initrd: join(this.#image, 'initrd.img'),
      append: kernelLine.join(' '),
      nic: this.#network(),
    };
    this.#qemu = this.#site.spawn([
      ...this.#inNamespace,
      ...['qemu-system-x86_64', '-nodefaults'],
      ...Object.entries(options).flatMap(([name, value]) => [`-${name}`, value]),
      ...['root', 'data'].flatMap((id) => [
        '-drive',
        `id=${id},file=${this.#path(`${id}.img`)},format=raw,if=none,cache=unsafe`,
      ]),
      ...['-device', 'virtio-blk-pci,drive=root', '-device', 'virtio-rng-pci'],
      ...(dataDisk ? ['-device', 'virtio-blk-pci,drive=data'] : []),
    ]);
    this.#hasUserData = false;
    await eventually('root can log in', async () => !this.#qemu.running || (await this.succeeds('true')));
    if (!this.#qemu.running) throw new Error(`QEMU has exited: ${this.#qemu.stderr}`);
  }

  async attachDataDisk() {
    const monitor = connect(this.#path('monitor')).resume();
    await once(monitor.end('device_add virtio-blk-pci,drive=data\n'), 'close');
  }

  async shutDown() {
    // The connection may end before the answer comes.
    await this.launch('systemctl poweroff').exited;
    await this.#qemu.exited;
  }

  /** What the guest has not yet written to its disks is lost. */
  cutPower() {
    return this.#qemu.stop();
  }

  /** Resolves once systemd has finished the boot, to the units that have failed. */
  async booted() {
    await eventually('the boot has finished', () =>
      this.succeeds('systemctl is-system-running | grep -xE "running|degraded"'),
    );
    return (await this.run('systemctl list-units --failed --plain --no-legend')).match(/^\S+/gm) ?? [];
  }

  #ssh(program: 'ssh' | 'scp', ...args: string[]) {
    const options = [
      ...['BatchMode=yes', 'StrictHostKeyChecking=no', 'UserKnownHostsFile=/dev/null'],
      ...['LogLevel=error', 'ConnectTimeout=120'],
      // A login costs the guest a second or more, so all commands share one.
      ...['ControlMaster=auto', 'ControlPersist=yes', `ControlPath=${this.#path('ssh')}`],
    ];
    return this.#site.spawn([
      ...[...this.#inNamespace, program, '-F', 'none', '-i', this.#path('key')],
      ...options.flatMap((option) => ['-o', option]),
      ...args,
    ]);
  }

  /** Starts shell lines there, as root and in /root. */
  launch(...lines: string[]) {
    return this.#ssh('ssh', 'root@127.0.0.1', `${MIRROR} sh -ec ${shellQuote(lines.join('\n'))}`);
  }

  /** Runs shell lines there, which must succeed, and returns their output. */
  run(...lines: string[]) {
    return outputOf(this.launch(...lines));
  }

  async succeeds(...lines: string[]) {
    return (await this.launch(...lines).exited).code === 0;
  }

  /** Copies files of the test's to its /root. */
  upload(...paths: string[]) {
    return outputOf(this.#ssh('scp', '-r', ...paths, 'root@127.0.0.1:'));
  }

  /** Copies the installer and the archive, with their checksums, to its /root. */
  async uploadRelease() {
    const folder = await release();
    await this.upload(...['install.sh', ARCHIVE, 'SHA256SUMS'].map((name) => join(folder, name)));
  }

  /** The pid, control group and OOM score of its etcd, if one runs. */
  async etcd() {
    const [pid, unit, oomScore] =
      (await this.run('ps -C etcd -o pid=,unit:80=,oomadj= || true')).match(/\S+/g) ?? [];
    return pid ? { pid, unit, oomScore: Number(oomScore) } : undefined;
  }

  /** For a test that has failed. */
  async transcript() {
    const { stdout } = await this.launch('journalctl --lines 60 --no-pager').exited;
    return `--- console\n${this.#qemu.stdout.slice(-2000)}\n--- journal\n${stdout}`;
  }
}
