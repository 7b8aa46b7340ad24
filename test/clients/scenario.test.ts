import { expect } from 'vitest';
import { Driver, LANGUAGES } from '../support/driver.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

/** Each language writes a time in its own way, and may leave out a field that is null or false. */
const normalise = (value: unknown) =>
  JSON.parse(JSON.stringify(value), (_, it) => {
    if (typeof it === 'string' && /^\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)$/.test(it)) return Date.parse(it);
    return it === null || it === false ? undefined : it;
  });
const idsOf = (events: { id: string }[]) => events.map(({ id }) => id);
const refusal = (code: string, message = '') => ({
  code,
  message: expect.stringContaining(message),
  hint: expect.stringMatching(/\w/),
});

test.for(LANGUAGES)(
  '%s runs a cluster on the secured bus, across a restart of the server',
  async (language, { site }) => {
    await site.startServer();
    const slow = await site.gatedEtcd('c');
    await Promise.all([site.startAgents(['a', 'b']), site.startAgents(['c'], { etcdBin: slow.path })]);
    const credentials = await site.grant('deployer', 'operator');
    const operator = await Driver.connect(site, language, { credentials });
    const viewer = await Driver.connect(site, language, {
      credentials: await site.grant('watcher', 'viewer', { clusters: ['orders'] }),
    });
    const name = 'orders';

    // The readers start before the cluster exists.
    const followers = [operator, viewer].map((driver) => driver.start('events', { name, follow: true }));
    const gate = viewer.start('wait', { name, conditions: ['healthy', 'hosts=a,b,c'] });
    await expect(viewer.call('cluster', { name })).rejects.toMatchObject(refusal('unknown-cluster', name));

    const form = { name: 'Orders', verb: 'form', body: { hosts: ['a', 'b'], id: 'first' } };
    const dryRun = operator.start('send', { ...form, body: { hosts: ['a', 'b'], dryRun: true } });
    expect(await dryRun.result).toBeNull();
    expect(dryRun.items[0].steps).not.toEqual([]);
    const forming = operator.start('send', form);
    const formed = await forming.result;
    expect(formed).toMatchObject({
      id: forming.items[0].operation,
      kind: 'form',
      state: 'done',
      by: 'deployer',
    });

    await expect(viewer.call('send', form)).rejects.toMatchObject(refusal('forbidden'));
    await expect(
      operator.call('send', { name, verb: 'add', body: { hosts: ['nowhere'] } }),
    ).rejects.toMatchObject(refusal('unknown-host', 'nowhere'));
    for (const bad of ['orders.destroy', '*', '>', 'a b', 'orders\n', ''])
      await expect(operator.call('cluster', { name: bad })).rejects.toMatchObject(
        refusal('invalid-request', 'name'),
      );
    await expect(
      viewer.call('wait', { name, conditions: ['voters=5'], timeoutMs: 1500 }),
    ).rejects.toMatchObject(refusal('timeout', 'voters=5'));

    // The new member cannot start yet, so its operation is open while the server is away.
    const adding = operator.start('send', { name, verb: 'add', body: { hosts: ['c'] } });
    await adding.item();
    await followers[1].item(({ type, host }) => type === 'member.accepted' && host === 'c');
    await site.services.get('server').stop('SIGTERM');
    await expect(operator.call('hosts')).rejects.toMatchObject(refusal('unreachable'));
    expect([adding, gate, ...followers].map(({ ended }) => ended)).toEqual([false, false, false, false]);
    await site.startServer();
    await slow.open();

    expect(await adding.result).toMatchObject({ kind: 'add', state: 'done' });
    const { endpoints, members } = await gate.result;
    expect(members.map(({ host, id }) => ({ host, id }))).toEqual(
      (await site.memberList(endpoints)).map(({ host, id }) => ({ host, id })),
    );
    expect(members).toHaveLength(3);

    // The restarted server still knows the command's id.
    expect(await operator.call('send', form)).toMatchObject({ id: formed.id });
    expect(await operator.call('undrain', { name: 'a' })).toMatchObject({ changed: false, done: true });

    // A view that has passed through the SDK's types has lost nothing.
    const views = () => [
      [viewer.call('cluster', { name }), site.quorate.cluster(name)],
      [viewer.call('clusters'), site.quorate.clusters()],
      [operator.call('hosts'), site.quorate.hosts()],
      [operator.call('operation', { name: formed.id }), site.quorate.operation(formed.id)],
    ];
    await until('the views are the same in both SDKs', async () => {
      for (const [own, expected] of await Promise.all(views().map((pair) => Promise.all(pair))))
        expect(normalise(own)).toEqual(normalise(expected));
      return true;
    });

    // Both followers have each event once and in order, and a new reader resumes in the middle.
    const log = await site.events(name);
    for (const follower of followers) {
      await follower.item(({ id }) => id === log.at(-1).id);
      expect(idsOf(follower.items).slice(0, log.length)).toEqual(idsOf(log));
    }
    const fromSeq = adding.items[0].seq;
    const rest = log.filter(({ seq }) => seq >= fromSeq);
    const resumed = await viewer.collect('events', { name, fromSeq });
    expect(idsOf(resumed).slice(0, rest.length)).toEqual(idsOf(rest));
    expect(resumed.find(({ type }) => type === 'member.voter')).toMatchObject({
      host: 'c',
      data: { memberId: members[2].id },
    });
    const all = await operator.collect('events');
    expect(all.map(({ type }) => type)).toEqual(
      expect.arrayContaining(['host.registered', 'access.granted']),
    );
    expect(all.filter(({ type, data }) => data?.type !== type)).toEqual([]);

    await site.quorate.access.revoke('watcher');
    await expect(followers[1].result).rejects.toMatchObject({
      code: expect.stringMatching(/^(credentials-refused|forbidden)$/),
    });
    await Promise.all([operator.call('close'), viewer.call('close')]);
    await expect(followers[0].result).rejects.toMatchObject(refusal('closed'));
    await expect(operator.call('hosts')).rejects.toMatchObject(refusal('closed'));
    for (const driver of [operator, viewer]) expect(await driver.finish()).toEqual({ code: 0, stderr: '' });
  },
);
