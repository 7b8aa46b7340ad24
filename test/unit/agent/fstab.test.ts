import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { resolveDevicePath } from '../../../services/agent/host/mounts/disks.ts';
import { parseFstab } from '../../../services/agent/host/mounts/fstab.ts';
import { mountUnitName, parseMountUnit } from '../../../services/agent/host/mounts/units.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const octal = (text: string) =>
  text.replace(/[\s\\#"']/gu, (char) =>
    [...Buffer.from(char)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join(''),
  );

describe('fstab', () => {
  test('gives the entries that name a mount point', () => {
    const text = [
      '\ufeff# <file system> <mount point> <type> <options>',
      '  #/dev/sdb /old ext4 defaults 0 2',
      '',
      'UUID=0a-1b\t/var/lib/etcd\text4\tdefaults,nofail\t0\t2\r',
      'LABEL="etcd data" /mnt/etcd\\040data xfs noauto',
      '/mnt/a /srv/a none bind 0 0',
      '/dev/sdc /short',
      '/swapfile none swap sw 0 0',
      '/dev/sdd /swap swap sw 0 0',
      'nonsense',
    ].join('\n');
    expect(parseFstab(text)).toEqual([
      { source: 'UUID=0a-1b', point: '/var/lib/etcd', options: ['defaults', 'nofail'] },
      { source: 'LABEL="etcd data"', point: '/mnt/etcd data', options: ['noauto'] },
      { source: '/mnt/a', point: '/srv/a', options: ['bind'] },
      { source: '/dev/sdc', point: '/short', options: [] },
    ]);
  });

  test('reads back any path that was written with octal escapes', () => {
    const gap = fc.stringMatching(/^[ \t]{1,4}$/);
    forAll(fc.tuple(awkwardText, awkwardText, gap), ([device, folder, space]) => {
      const line = [`/dev/${octal(device)}`, `/${octal(folder)}`, 'ext4', 'rw', '0', '2'].join(space);
      expect(parseFstab(`${line}\n`)).toEqual([
        { source: `/dev/${device}`, point: `/${folder}`, options: ['rw'] },
      ]);
    });
  });

  test('a line of nonsense hides no other line', () => {
    forAll(awkwardText, (text) => {
      expect(parseFstab(`${text}\n/dev/sdb /data ext4 rw`).at(-1).point).toBe('/data');
    });
  });

  test.for([
    ['/dev/xvdf', '/dev/xvdf'],
    ['UUID=0a-1b', '/dev/disk/by-uuid/0a-1b'],
    ['UUID="0A-1B"', '/dev/disk/by-uuid/0A-1B'],
    ['PARTUUID=6c58-01', '/dev/disk/by-partuuid/6c58-01'],
    ['LABEL=etcd dätä/1', '/dev/disk/by-label/etcd\\x20dätä\\x2f1'],
    ['tmpfs', undefined],
    ['nas:/export', undefined],
    ['//nas/share', undefined],
  ])('the device of %s is %s', ([source, path]) => {
    expect(resolveDevicePath(source)).toBe(path);
  });
});

describe('mount units', () => {
  test.for([
    ['/var/lib/etcd', 'var-lib-etcd.mount'],
    ['/mnt/etcd-data_1', 'mnt-etcd\\x2ddata_1.mount'],
    ['/.a/b.c d/é', '\\x2ea-b.c\\x20d-\\xc3\\xa9.mount'],
  ])('the unit of %s is %s', ([point, name]) => {
    expect(mountUnitName(point)).toBe(name);
  });

  test('a name holds no slash, and gives its path back', () => {
    forAll(awkwardText, (text) => {
      const name = mountUnitName(`/${text}`);
      expect(name).not.toContain('/');
      expect(decodeURIComponent(name.slice(0, -6).replaceAll('-', '/').replaceAll('\\x', '%'))).toBe(text);
    });
  });

  test('the last setting of the Mount section holds, across comments and continued lines', () => {
    const text = [
      '[Mount]\r',
      'What=/dev/old',
      ' What = /dev/disk/by-label/100%%',
      '# What=/dev/commented',
      'Options=noatime,\\',
      '; a comment between the halves',
      '  bind',
      '[Install]',
      'What=/dev/elsewhere',
    ].join('\n');
    expect(parseMountUnit(text)).toEqual({ source: '/dev/disk/by-label/100%', options: ['noatime', 'bind'] });
  });

  test('a masked unit, or any text without a Mount section, mounts nothing', () => {
    expect(parseMountUnit('')).toBeUndefined();
    forAll(awkwardText, (text) => expect(parseMountUnit(`${text}\nWhat=/dev/sdb`)).toBeUndefined());
  });
});
