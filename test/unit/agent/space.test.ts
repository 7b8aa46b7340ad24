import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { checkRoomToDefrag } from '../../../services/agent/host/checks/room.ts';
import { fragmentationWarning } from '../../../services/agent/host/warnings/space.ts';

const MIB = 2 ** 20;
const memberWith = (settings = {}) => ({ cluster: 'prod', member: 'm1', host: 'a', spec: { settings } });

test.for([
  { size: 400, inUse: 200, warns: true },
  { size: 400, inUse: 201, warns: false },
  { size: 100, inUse: 1, warns: false },
  { size: 8, inUse: 4, quota: 16, warns: true },
  { size: 4, inUse: 1, quota: 16, warns: false },
  { size: 0, inUse: 0, warns: false },
])('with $inUse of $size MiB in use, fragmentation warns: $warns', ({ size, inUse, quota, warns }) => {
  const member = memberWith(quota ? { 'quota-backend-bytes': `${quota * MIB}` } : {});
  const warning = fragmentationWarning(member, { dbBytes: size * MIB, dbBytesInUse: inUse * MIB });
  expect(warning?.code).toBe(warns ? 'database-fragmented' : undefined);
});

test('a defragmentation needs room for what is in use, however large the file is', async () => {
  const options = { host: 'a', dir: tmpdir(), etcdDir: tmpdir() };
  const vast = 2 ** 60;
  const check = (dbBytesInUse: number) =>
    checkRoomToDefrag(options, memberWith(), { dbBytes: vast, dbBytesInUse });
  expect(await check(MIB)).toBeUndefined();
  expect(await check(vast)).toMatchObject({ code: 'no-room-to-defrag', host: 'a' });
});
