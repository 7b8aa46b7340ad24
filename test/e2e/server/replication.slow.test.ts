import { randomUUID } from 'node:crypto';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { BusError } from '../../../shared/bus/bus.ts';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { connect } from '../../../shared/sdk/index.ts';
import { expectEtcdAgrees } from '../../support/agreement.ts';
import { C, changesSince, expectSettled, running } from '../../support/membership.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { NODES, natsOf, Replicated } from '../../support/replicated.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const [newest, middling] = [await natsOf('2.15'), await natsOf('trixie')];

const without = (gone: string) => NODES.filter((node) => node !== gone);
const copiesOf = (layout: Replicated) =>
  layout.manage(
    'the stream is there',
    async ({ streams }) => (await streams.info('QUORATE')).config.num_replicas,
  );

/** What `doctor` finds, once its problems and notes have exactly these codes. */
const diagnosis = (layout: Replicated, codes: string[]) =>
  until(`doctor finds ${codes}`, async () => {
    const { findings } = JSON.parse((await layout.cli('doctor', '--json')).stdout);
    const reasons = findings.flatMap(({ problems, notes }) => [...problems, ...notes]);
    const found = reasons.filter(({ code }) => !/^no-hosts$|end-of-life$/.test(code));
    expect(found.map(({ code }) => code).sort(), JSON.stringify(found)).toEqual(codes.toSorted());
    return {
      summary: Object.fromEntries(findings.map(({ name, summary }) => [name, summary])),
      message: Object.fromEntries(found.map(({ code, message }) => [code, message])),
    };
  });

/** Gives the sequence of the decision, through any outage. */
const decided = (site: Site, verb: 'pause' | 'resume') =>
  until(`${verb} is taken`, async () => (await site.quorate.send(C, verb, {})).seq, 60_000);

function expectEachDecisionOnce(log) {
  const numbers = log
    .filter(({ subject }) => subject === `quorate.evt.cluster.${C}`)
    .map(({ body }) => body.number);
  expect(numbers).toEqual(numbers.map((_, index) => index + 1));
  expect(new Set(log.map(({ body }) => body.id)).size).toBe(log.length);
}

describe('on a nats-server that can replicate', () => {
  test.beforeEach(({ skip }) => skip(Boolean(newest.obstacle), newest.obstacle));

  test.concurrent('a durable consumer goes on after the machine of its leader is lost', async ({ site }) => {
    const layout = new Replicated(site, newest.path);
    await layout.start();
    await site.grant('vera', 'viewer');
    const { nats } = await plainNats(site, 'vera');
    const { consumers } = await nats.jetstreamManager();
    const config = { durable_name: 'worker', ack_policy: 'explicit', filter_subject: 'quorate.evt.access.*' };
    const { cluster } = await consumers.add('QUORATE', config);
    expect(cluster.replicas).toHaveLength(2);
    const next = () =>
      until(
        'an event is pulled',
        async () => (await nats.jetstream().consumers.get('QUORATE', 'worker')).next({ expires: 2000 }),
        60_000,
      );
    const first = await next();
    await first.ackAck();

    await Promise.all([layout.server(cluster.leader).stop(), layout.node(cluster.leader).stop()]);
    expect([first.subject, (await next()).subject]).toEqual([
      'quorate.evt.access.operator',
      'quorate.evt.access.vera',
    ]);
  });

  test.concurrent("a replace outlives the deciding server and the log's leader", async ({ site }) => {
    const layout = new Replicated(site, newest.path);
    await layout.start();
    const gate = await site.gatedEtcd('d');
    await site.startAgents(['d'], { env: layout.env, etcdBin: gate.path });
    const writer = await running(site, ['a', 'b', 'c'], ['d'], { env: layout.env });
    const leader = await layout.whole();

    const replace = await site.quorate.send(C, 'replace', { old: 'c', new: 'd' });
    await until('d is a learner', async () => (await changesSince(site, replace.seq)).length > 0);
    const before = await layout.rawLog();
    expect(await site.quorate.operation(replace.operation)).not.toMatchObject({ state: 'done' });
    await Promise.all([layout.server(layout.lastDecider()).stop(), layout.node(leader).stop(), gate.open()]);

    await replace.wait();
    await expectSettled(site, ['a', 'b', 'd'], writer);
    await expectEtcdAgrees(site, await site.quorate.cluster(C));
    const log = await layout.rawLog(without(leader));
    expect(log.slice(0, before.length)).toEqual(before);
    expectEachDecisionOnce(log);
    const events = log.filter(({ seq }) => seq >= replace.seq).flatMap(({ body }) => body.events ?? []);
    expect(
      events.map(({ type }) => type).filter((type) => /admitted|promoted|departed|operation/.test(type)),
    ).toEqual([
      'operation.opened',
      'membership.admitted',
      'membership.promoted',
      'membership.departed',
      'operation.done',
    ]);
    expect((await diagnosis(layout, ['replica-offline'])).message['replica-offline']).toContain(leader);
  });

  test.concurrent.for(['frozen', 'cut off'])(
    'everyone leaves a leading node that is %s',
    async (fault, { site }) => {
      const layout = new Replicated(site, newest.path);
      if (fault === 'cut off') await layout.relayRoutes();
      await layout.start();
      // All dial the first node first.
      await until('the first node leads', async () => {
        if ((await layout.whole()) === 'n1') return true;
        await layout.stepDown();
      });
      await site.startAgents(['a'], { env: layout.env });
      await site.form(C, ['a']);
      const follower = site.launch(['events', C, '--follow', '--json'], layout.env);
      await follower.printed('operation.done');

      const heal = fault === 'cut off' ? layout.cutOff('n1') : () => layout.node('n1').signal('SIGCONT');
      if (fault === 'frozen') layout.node('n1').signal('SIGSTOP');
      await decided(site, 'pause');
      await follower.printed('cluster.paused');
      // The member's new stage has to leave the agent's outbox by another node.
      const stages = (await site.stages(C, 'a')).length;
      await site.signalEtcd('a', 'SIGKILL');
      await until('a votes again', async () => (await site.stages(C, 'a')).slice(stages).includes('voter'));
      await site.viewWhere(C, ({ health }) => health === 'healthy');
      expect(await layout.cli('status', C)).toMatchObject({ code: 0 });
      await site.grant('late', 'viewer');

      heal();
      await layout.whole();
      await decided(site, 'resume');
      await follower.printed('cluster.resumed');
      await until('the node has learnt of the grant that it missed', async () => {
        const late = await connect({ nats: layout.url('n1'), credentials: site.credentials('late') });
        return late.cluster(C).finally(() => late.close());
      });
      expectEachDecisionOnce(await layout.rawLog());
      for (const node of NODES) expect(layout.server(node).stderr).not.toContain('has lost entries');
    },
  );

  test.concurrent('replicas are raised and never lowered, and doctor tells how they stand', async ({
    site,
  }) => {
    const layout = new Replicated(site, newest.path);
    await layout.configure();
    const config = join(layout.folder('n3'), 'nats-cluster.conf');
    const text = await readFile(config, 'utf8');
    expect(text).toBe(await readFile('compose/nats-cluster.conf', 'utf8'));
    await writeFile(config, text.replace('  sync_interval: always\n', ''));
    await layout.startNodes();
    await layout.startServers(['n1'], []);
    const single = await diagnosis(layout, ['log-unreplicated', 'bus-no-fsync']);
    expect(single.message['bus-no-fsync']).toContain('the node n3');
    expect(single.summary.bus).toContain('with fsync on n1, n2');

    // Two nodes have no server yet to keep their accounts.
    expect((await site.quorate.access.grant('vera', 'viewer')).warnings).toMatchObject([
      { code: 'bus-not-reloaded', message: expect.stringContaining('the node n2 and the node n3') },
    ]);
    await diagnosis(layout, ['log-unreplicated', 'bus-no-fsync', 'bus-not-reloaded']);
    const before = await layout.rawLog();

    await layout.startServers(['n2']);
    await layout.whole();
    await layout.startServers(['n3'], ['--replicas', '1']);
    await layout.server('n3').printed('keeps its 3 replicas');
    expect(await copiesOf(layout)).toBe(3);
    expect((await layout.rawLog()).slice(0, before.length)).toEqual(before);
    expect((await diagnosis(layout, ['bus-no-fsync'])).summary.replicas).toMatch(
      /^3 replicas: n1 .*leads|^3 replicas: n1 leads/,
    );

    await site.grant('vera', 'viewer');
    const vera = await connect({ nats: layout.url('n3'), credentials: site.credentials('vera') });
    site.onClose(() => vera.close());
    expect(await vera.hosts()).toEqual([]);
    await site.quorate.access.revoke('vera');
    await until('vera is refused', () =>
      vera.hosts().then(
        () => false,
        ({ code }) => code === 'credentials-refused',
      ),
    );
  });

  test.concurrent('of racing appends one wins, through changes of leader', async ({ site }) => {
    const layout = new Replicated(site, newest.path);
    await layout.startNodes();
    const credentials = await readCredentials(site.credentials('control-plane'));
    const buses = NODES.map((node) => {
      const url = [node, ...without(node)].map(layout.url).join();
      return NatsBus.open({ locate: async () => ({ url, credentials }), name: node, replicas: 3 });
    });
    site.onClose(() => Promise.all(buses.map((bus) => bus.close())));
    await until('there is a log', () => buses[0].log.create().then(() => true));

    const won: { seq: number; id: string }[] = [];
    let [racing, conflicts] = [true, 0];
    site.onClose(() => {
      racing = false;
    });
    const racers = buses.map(async ({ log }) => {
      for (; racing; await delay(20)) {
        try {
          const [after, id] = [await log.lastSeq(), randomUUID()];
          const seq = await log.appendAfter('quorate.evt.race', { after, id }, after);
          if (seq === 'conflict') conflicts++;
          else won.push({ seq, id });
        } catch (error) {
          if (!(error instanceof BusError)) throw error;
        }
      }
    });
    const goesOn = (more = won.length + 5) =>
      until('appends go on', () => won.length > more && conflicts > 0);
    for (let round = 0; round < 4; round++) {
      await layout.stepDown();
      await goesOn();
    }
    const leader = await layout.whole();
    await layout.node(leader).stop();
    await goesOn();
    racing = false;
    await Promise.all(racers);

    const log = await layout.rawLog(without(leader));
    expect(log.filter(({ seq, body }) => body.after !== seq - 1)).toEqual([]);
    expect(won.filter(({ seq, id }) => log[seq - 1]?.body.id !== id)).toEqual([]);
  });

  test.concurrent('one old node among new ones is enough for a refusal', async ({ site, skip }) => {
    skip(Boolean(middling.obstacle), middling.obstacle);
    const layout = new Replicated(site, newest.path);
    await layout.configure();
    await Promise.all([
      layout.startNode('n1'),
      layout.startNode('n2'),
      layout.startNode('n3', middling.path),
    ]);
    const { code, stderr } = await layout.launchServer('n1', '--replicas', '3').exited;
    expect([code, stderr]).toEqual([1, expect.stringContaining(`n3 runs nats-server ${middling.version}`)]);
  });
});

test.concurrent('on 2.9 replicas are refused, also those that someone else has set', async ({
  site,
  skip,
}) => {
  const { stdout } = await site.spawn([programs.natsServer, '--version']).exited;
  skip(!/v?2\.9\./.test(stdout), 'the nats-server under test is not 2.9');
  const layout = new Replicated(site, programs.natsServer);
  await layout.configure();
  for (const node of NODES) {
    // 2.9 cannot be asked to reload, and does not start with this setting.
    await rm(join(layout.dir(node), 'node.json'));
    const config = join(layout.folder(node), 'nats-cluster.conf');
    await writeFile(config, (await readFile(config, 'utf8')).replace('  sync_interval: always\n', ''));
  }
  await Promise.all(NODES.map((node) => layout.startNode(node)));
  const refused = await layout.launchServer('n1', '--replicas', '3', '--json').exited;
  expect([refused.code, JSON.parse(refused.stdout).error.code]).toEqual([1, 'replicas-unsafe']);

  await layout.startServers(['n1'], []);
  const form = (name: string) => site.quorate.send(name, 'form', { hosts: ['a'], awaitHosts: true });
  await form('before');
  await layout.manage('the log is replicated', ({ streams }) =>
    streams.update('QUORATE', { num_replicas: 3 }),
  );
  await layout.whole();
  const before = await layout.rawLog();
  await expect(form('after')).rejects.toThrow();
  await layout.server('n1').printed('two controllers can both win');
  expect(await layout.rawLog()).toEqual(before);
  expect((await layout.cli('doctor')).stdout).toContain('[replicas-unsafe]');
  expect(await layout.launchServer('n2').exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('the log is replicated'),
  });
});

test.concurrent('replicas need a cluster, and a node needs addresses that can be dialled', async ({
  site,
}) => {
  const dir = join(site.dir, 'server');
  const own = await site.cli(
    'server',
    '--dir',
    dir,
    '--listen',
    new URL(site.natsUrl).host,
    '--replicas',
    '3',
  );
  expect([own.code, own.stderr]).toEqual([2, expect.stringContaining('needs a NATS cluster')]);
  const config = ['access', 'config', '--dir', dir, '--out', join(site.dir, 'node')];
  for (const nats of ['tls://0.0.0.0:4222', 'tls://a b:4222', `${site.natsUrl},`])
    expect(await site.cli(...config, '--nats', nats), nats).toMatchObject({ code: 2 });

  await site.startNats();
  const lone = await site.cli('server', '--dir', dir, '--replicas', '3', '--json');
  expect([lone.code, JSON.parse(lone.stdout).error.code]).toEqual([1, 'bus-not-clustered']);
});
