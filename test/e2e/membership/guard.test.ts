import { expect } from 'vitest';
import {
  C,
  expectSettled,
  leaderOf,
  listed,
  running,
  succeeds,
  waitingFor,
  waitUntilDown,
} from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';

const HOSTS = ['a', 'b', 'c'];

/** The log, apart from the verdicts, which follow the members' health and no command. */
const recorded = async (site) =>
  (await site.events()).filter(({ type }) => type !== 'cluster.health-changed');

test.concurrent('a dry run lists the steps, and a removal that would cost the quorum is refused with the arithmetic', async ({
  site,
}) => {
  const writer = await running(site, HOSTS, ['d']);
  const log = await recorded(site);
  const { stdout } = await succeeds(site, 'replace', C, 'c', 'd', '--dry-run');
  expect(stdout.split('\n').map((line) => line.trim().split(/ {2,}/))).toEqual([
    ['CLUSTER', 'STEP', 'VOTERS', 'CAN LOSE'],
    ['1.', C, 'add d as a learner', '3', '1'],
    ['2.', C, 'promote d to voter', '4', '1'],
    ['3.', C, 'remove c', '3', '1'],
    [''],
    ['CLUSTER', 'HOST', 'ADDRESS', 'CLIENT PORT', 'PEER PORT'],
    [C, 'd', '127.0.0.1', expect.stringMatching(/^\d+$/), expect.stringMatching(/^\d+$/)],
    ['This was a dry run: nothing was changed.'],
    [''],
  ]);

  await site.killHost('b');
  await waitUntilDown(site, 'b');
  const { steps } = await site.quorate.send(C, 'replace', { old: 'b', new: 'd', dryRun: true });
  expect(steps).toMatchObject([
    { kind: 'remove', host: 'b', voters: 2, failureTolerance: 0 },
    { kind: 'add-learner', host: 'd', voters: 2, failureTolerance: 0 },
    { kind: 'promote', host: 'd', voters: 3, failureTolerance: 1 },
  ]);
  for (const command of [
    ['remove', C, 'c'],
    ['remove', C, 'c', '--dry-run'],
    ['replace', C, 'c', 'c'],
  ]) {
    expect(await site.cli(...command)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('3 voters, b is down: removing c leaves 1 of 2'),
    });
  }
  expect(await recorded(site)).toEqual(log);

  await site.startAgents(['b']);
  await expectSettled(site, HOSTS, writer);
});

test.concurrent('a live voter is not removed just after another froze, although etcd would do it', async ({
  site,
}) => {
  const wire = await tripwire(site);
  await site.startParts();
  const writer = await running(site, HOSTS, [], wire.setup);
  const leader = await leaderOf(site);
  const [frozen, leaving] = HOSTS.filter((host) => host !== leader);
  const removing = wire.hold('memberRemove', 'before');
  const remove = await site.quorate.send(C, 'remove', { hosts: [leaving] });
  const removal = await removing();

  // With the controller frozen too the step stays open, so only the agent's own last look can save the quorum.
  site.services.get('controller').signal('SIGSTOP');
  await site.signalEtcd(frozen, 'SIGSTOP');
  removal.fail();
  await waitUntilDown(site, frozen);
  site.services.get('controller').signal('SIGCONT');
  const reason = await waitingFor(site, remove, 'quorum-at-risk', /leaves 1 of 2/);
  expect(reason).toMatchObject({ host: leaving, state: 'blocked' });
  await writer.goesOn();
  expect(await listed(site, leader)).toEqual(HOSTS);
  expect(wire.attempted()).toEqual(['memberRemove']);

  await site.signalEtcd(frozen, 'SIGCONT');
  await remove.wait();
  await expectSettled(site, [leader, frozen].sort(), writer);
});
