import { mkdir, mkdtemp, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { unmountedDisks } from '../../../services/agent/host/mounts/disks.ts';
import { filterVolumes, findVolume, parseMountinfo } from '../../../services/agent/host/mounts/mountinfo.ts';
import { followLinks } from '../../../services/agent/host/mounts/paths.ts';
import { awkwardText, forAll } from '../../support/property.ts';

/** A folder with these files. A content of `-> target` makes a link. */
async function tree(files: Record<string, string>) {
  const root = await realpath(await mkdtemp(join(tmpdir(), 'quorate-')));
  onTestFinished(() => rm(root, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name);
    await mkdir(dirname(path), { recursive: true });
    await (content.startsWith('-> ') ? symlink(content.slice(3), path) : writeFile(path, content));
  }
  return root;
}

const MOUNTS = parseMountinfo(`\
20 1 259:1 / / rw,relatime shared:1 - ext4 /dev/root rw
21 20 259:5 / /data rw shared:2 master:7 - xfs /dev/sdb rw
22 21 0:40 / /data/fast rw - btrfs /dev/sdc rw
23 20 0:41 / /auto rw - autofs systemd-1 rw,fd=5
24 20 259:1 /var/lib/etcd /var/lib/etcd rw - ext4 /dev/root rw
25 20 259:1 /srv/real /bound rw - ext4 /dev/root rw
`);

describe('mountinfo', () => {
  test('reads back any mount point and source, past any optional fields', () => {
    const escaped = (text) =>
      text.replace(/[ \t\n\\]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, '0')}`);
    const optional = fc.subarray(['shared:1', 'master:2', 'unbindable']);
    forAll(fc.tuple(awkwardText, awkwardText, optional), ([point, source, tags]) => {
      const line = ['3 2 8:1 /', `/${escaped(point)}`, 'rw', ...tags, '- ext4', escaped(source), 'rw'].join(
        ' ',
      );
      expect(parseMountinfo(line)).toEqual([
        {
          id: '3',
          parent: '2',
          device: '8:1',
          root: '/',
          point: `/${point}`,
          type: 'ext4',
          source,
          options: ['rw'],
        },
      ]);
    });
  });

  test('passes over a line that is cut short', () => {
    expect(parseMountinfo('3 2 8:1 / /data rw shared:1\n\n3 2')).toEqual([]);
  });

  test('an empty automount point and a folder bound onto itself are no volumes', () => {
    expect(filterVolumes(MOUNTS).map(({ point }) => point)).toEqual(['/', '/data', '/data/fast', '/bound']);
  });

  test('a btrfs subvolume that is mounted in its own place is one', () => {
    const mounts = parseMountinfo(`\
1 0 0:30 /@ / rw - btrfs /dev/sda2 rw,subvol=/@
2 1 0:30 /@/var /var rw - btrfs /dev/sda2 rw,subvol=/@/var
3 2 0:30 /@/var/etcd /var/etcd rw - btrfs /dev/sda2 rw,subvol=/@/var`);
    expect(filterVolumes(mounts).map(({ point }) => point)).toEqual(['/', '/var']);
  });

  test.for([
    ['/data', '/data'],
    ['/data/fast/etcd', '/data/fast'],
    ['/data/faster', '/data'],
    ['/database', undefined],
  ])('%s lies on %s', ([path, point]) => {
    expect(findVolume(path, MOUNTS)?.point).toBe(point);
  });
});

test('links are followed where they dangle, and a loop of them ends', async () => {
  const root = await tree({ 'var/etcd': '-> ../mnt/disk', mnt: '-> media/', loop: '-> loop' });
  expect(await followLinks(join(root, 'var/etcd/member/'))).toBe(join(root, 'media/disk/member'));
  expect(await followLinks(join(root, 'loop/x'))).toBe(join(root, 'loop/x'));
});

test('a disk is unmounted unless a part of it is mounted, swap or held', async () => {
  const disks = ['nvme0n1', 'nvme1n1', 'nvme1c0n1', 'sdc', 'sdd', 'sde', 'sdf', 'vdb', 'zram0'];
  const root = await tree({
    ...Object.fromEntries(disks.map((name) => [`sys/block/${name}/size`, '2097152\n'])),
    'sys/block/loop0/size': '0\n',
    'sys/block/nvme0n1/nvme0n1p1/dev': '259:1\n',
    'sys/block/nvme1c0n1/hidden': '1\n',
    'sys/block/sdd/sdd2/dev': '8:50\n',
    'proc/swaps': 'Filename Type Size Used Priority\n/dev/sdd2 partition 1024 0 -2\n',
    'sys/block/sde/sde1/holders/dm-0': '',
    'sys/block/nvme1n1/nvme1n1p1/dev': '259:3\n',
    'sys/block/nvme1n1/device/serial': 'vol0abc     \n',
    'dev/disk/by-id/nvme-eui.0025': '-> ../../nvme1n1',
    'dev/disk/by-id/nvme-model_vol0abc': '-> ../../nvme1n1',
    'dev/disk/by-id/nvme-model_vol0abc-part1': '-> ../../nvme1n1p1',
    'sys/block/sdf/device/vpd_pg80': '\0\x7f\0\x08 WD-123\0',
  });
  expect(await unmountedDisks(MOUNTS, root)).toEqual([
    {
      path: '/dev/nvme1n1',
      bytes: 2 ** 30,
      serial: 'vol0abc',
      stablePath: '/dev/disk/by-id/nvme-model_vol0abc',
    },
    { path: '/dev/sdf', bytes: 2 ** 30, serial: 'WD-123' },
    { path: '/dev/vdb', bytes: 2 ** 30 },
  ]);
});
