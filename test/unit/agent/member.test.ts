import { describe, expect, test } from 'vitest';
import { probePeers } from '../../../services/agent/member/preflight.ts';
import { MemberStore } from '../../../services/agent/member/store.ts';
import { clusterAssignments } from '../../../shared/domain/engine/assignments.ts';
import { EtcdError } from '../../../shared/etcd/client.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { Scene } from '../../support/scene.ts';

/** The assignment of d, which is about to join a, b and c. */
function joiner() {
  const scene = Scene.formed('abc');
  scene.send('add', { hosts: ['d'] });
  scene.run('add-learner d');
  return clusterAssignments(scene.cluster).find(({ host }) => host === 'd');
}

describe('a joiner', () => {
  async function reasonWithout(unreachable: string) {
    const greet = async ({ host }) => {
      if (unreachable.includes(host)) throw new EtcdError('unreachable', 'connection refused');
      return [];
    };
    return (await probePeers(joiner(), { etcd: { probePeer: greet } })).reason;
  }

  test('goes ahead if it reaches most members', async () => {
    expect(await reasonWithout('c')).toBeUndefined();
  });

  test('is blocked if it does not, and names those that it cannot reach', async () => {
    expect(await reasonWithout('bc')).toMatchObject({
      code: 'peers-unreachable',
      message: expect.stringMatching(/^d cannot reach b at \S+10.0.0.2:2380 and c at \S+10.0.0.3:2380$/),
    });
  });
});

describe('a ledger on a full disk', () => {
  function surroundings() {
    const disk = { full: false, record: undefined };
    const saveRecord = async (record) => {
      if (disk.full) throw new Error('ENOSPC: no space left on device');
      disk.record = record;
    };
    const log = { info: Boolean, warn: Boolean };
    return { disk, around: { clock: systemClock, random: systemRandom, log, machine: { saveRecord } } };
  }
  async function filled() {
    const { disk, around } = surroundings();
    const ledger = await MemberStore.accept(joiner(), around, Boolean);
    disk.full = true;
    return { disk, around, ledger };
  }

  test('keeps stages in memory, says so, and stores them all once there is room', async () => {
    const { disk, ledger } = await filled();
    await ledger.announce('started');
    expect(ledger.record.stage).toBe('started');
    expect(ledger.unsaved).toMatchObject({ code: 'agent-error', message: expect.stringContaining('ENOSPC') });

    disk.full = false;
    await ledger.announce('voter');
    expect(ledger.unsaved).toBeUndefined();
    expect(disk.record.outbox.map(({ type }) => type.split('.')[1])).toEqual([
      'accepted',
      'started',
      'voter',
    ]);
  });

  test('takes no assignment, first launch or retirement that a power cut would undo', async () => {
    const { around, ledger } = await filled();
    const before = ledger.record;
    const attempts = [
      () => MemberStore.accept(joiner(), around, Boolean),
      () => MemberStore.accept({ ...joiner(), intent: 'retire' }, around, Boolean),
      () => ledger.saveAssignment({ ...joiner(), intent: 'stop' }),
      () => ledger.saveAssignment({ ...joiner(), adoption: 'f00' }),
      () => ledger.commit({ launched: true }),
      () => ledger.announce('stopped', {}, { retired: { at: '2030-01-01T00:00:00Z' } }),
    ];
    for (const attempt of attempts) await expect(attempt()).rejects.toThrow('ENOSPC');
    expect(ledger.record).toBe(before);
  });
});
