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

describe('a member store on a full disk', () => {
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
    const { disk, around: deps } = surroundings();
    const store = await MemberStore.accept(joiner(), deps, Boolean);
    disk.full = true;
    return { disk, around: deps, ledger: store };
  }

  test('keeps stages in memory, says so, and stores them all once there is room', async () => {
    const { disk, ledger: store } = await filled();
    await store.announce('started');
    expect(store.record.stage).toBe('started');
    expect(store.unsaved).toMatchObject({ code: 'agent-error', message: expect.stringContaining('ENOSPC') });

    disk.full = false;
    await store.announce('voter');
    expect(store.unsaved).toBeUndefined();
    expect(disk.record.outbox.map(({ type }) => type.split('.')[1])).toEqual([
      'accepted',
      'started',
      'voter',
    ]);
  });

  test('takes no assignment, first launch or retirement that a power cut would undo', async () => {
    const { around: deps, ledger: store } = await filled();
    const before = store.record;
    const attempts = [
      () => MemberStore.accept(joiner(), deps, Boolean),
      () => MemberStore.accept({ ...joiner(), intent: 'retire' }, deps, Boolean),
      () => store.saveAssignment({ ...joiner(), intent: 'stop' }),
      () => store.saveAssignment({ ...joiner(), adoption: 'f00' }),
      () => store.commit({ launched: true }),
      () => store.announce('stopped', {}, { retired: { at: '2030-01-01T00:00:00Z' } }),
    ];
    for (const attempt of attempts) await expect(attempt()).rejects.toThrow('ENOSPC');
    expect(store.record).toBe(before);
  });
});
