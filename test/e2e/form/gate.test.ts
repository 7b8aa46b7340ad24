import { expect } from 'vitest';
import { C, expectSettled, listed, running, succeeds, writeThroughout } from '../../support/membership.ts';
import { test } from '../../support/test.ts';

/** What a gate says is still false after a second. It fails the test if the gate opens. */
async function stillFalse(site, ...conditions: string[]) {
  const error = await site.quorate.wait(C, conditions, { timeoutMs: 1000 }).catch((thrown) => thrown);
  expect(error, `the gate on ${conditions}`).toMatchObject({ code: 'timeout' });
  return error.message;
}

test.concurrent('early gate: hosts=a,b opens only once the bootstrap member is out of etcd’s own list', async ({
  site,
}) => {
  await site.startServer();
  const consumer = site.launch(['wait', C, '--for', 'hosts=a,b']);
  await site.startAgents(['boot', 'a', 'b']);
  expect(await stillFalse(site, 'hosts=a,b')).toContain('the cluster does not exist');

  await succeeds(site, 'form', C, '--hosts', 'boot');
  const writer = writeThroughout(site, ['boot', 'a', 'b']);
  await succeeds(site, 'wait', C, '--for', 'available');
  await succeeds(site, 'add', C, 'a');
  // Why a bare count is the wrong gate: it holds for boot and a as well.
  await site.quorate.wait(C, ['members=2']);
  await succeeds(site, 'add', C, 'b');

  await succeeds(site, 'pause', C);
  await succeeds(site, 'remove', C, 'boot', '--no-wait');
  const held = ['hosts=a,b', 'members=2', 'settled', 'member/boot=removed'];
  const gates = held.map((condition) => site.quorate.wait(C, [condition]).then(() => listed(site, 'a')));
  expect(await Promise.all(held.map((condition) => stillFalse(site, condition)))).toEqual([
    expect.stringContaining('hosts=a,b (etcd lists a, b and boot)'),
    expect.stringContaining('members=2 (etcd lists a, b and boot)'),
    expect.stringContaining('settled (1 operation open (remove))'),
    expect.stringContaining('member/boot=removed (boot is still a member, on its way out)'),
  ]);
  const timedOut = await site.cli('wait', C, '--for', 'available', '--for', 'hosts=a,b', '--timeout', '1s');
  expect(timedOut).toMatchObject({ code: 3, stdout: '' });
  expect(timedOut.stderr).toContain(`still false for ${C}: hosts=a,b (etcd lists a, b and boot)\n`);
  expect(consumer.running).toBe(true);
  expect(await listed(site, 'a')).toEqual(['a', 'b', 'boot']);

  const listAtOpening = consumer.exited.then(() => listed(site, 'a'));
  await succeeds(site, 'resume', C);
  for (const list of await Promise.all([listAtOpening, ...gates])) expect(list).toEqual(['a', 'b']);
  expect(await consumer.exited).toMatchObject({ code: 0 });
  await expectSettled(site, ['a', 'b'], writer);
});

test.concurrent('a gate outlasts kill -9 of the whole control plane, and takes no learner for a voter', async ({
  site,
}) => {
  await site.startParts();
  const slow = await site.gatedEtcd('b');
  await site.startAgents(['b'], { etcdBin: slow.path });
  const writer = await running(site, ['a'], ['b']);
  const cli = site.launch(['wait', C, '--for', 'hosts=a,b']);
  const sdk = site.quorate.wait(C, ['voters=2']);
  await succeeds(site, 'add', C, 'b', '--no-wait');
  await site.quorate.wait(C, ['members=2', 'member/b=accepted']);
  expect(await stillFalse(site, 'members=2', 'voters=2', 'hosts=a,b', 'member/b=voter')).toContain(
    ': voters=2 (etcd lists a and b (learner)); hosts=a,b (etcd lists a and b (learner)); member/b=voter (b is at accepted)',
  );

  await Promise.all(['nats', 'controller', 'projector'].map((part) => site.services.get(part).stop()));
  await writer.goesOn();
  await site.startParts();
  expect(cli.running).toBe(true);
  await slow.open();
  expect(await cli.exited).toMatchObject({ code: 0 });
  expect((await sdk).members).toHaveLength(2);
  await expectSettled(site, ['a', 'b'], writer);
});

test.concurrent('a gate stays shut on a view that is stale', async ({ site }) => {
  const writer = await running(site, ['a']);
  const conditions = ['available', 'healthy', 'settled', 'voters=1', 'hosts=a', 'member/a=voter'];
  await site.quorate.wait(C, conditions);

  // The agent too, so that its last report, which says that all is well, stands for seconds more.
  site.services.get('a').signal('SIGSTOP');
  await site.signalEtcd('a', 'SIGSTOP');
  await Promise.all(conditions.map((condition) => stillFalse(site, condition)));
  site.services.get('a').signal('SIGCONT');
  await Promise.all(conditions.map((condition) => stillFalse(site, condition)));

  await site.signalEtcd('a', 'SIGCONT');
  await expectSettled(site, ['a'], writer);
});
