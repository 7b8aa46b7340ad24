import { connect } from 'nats';
import { expect } from 'vitest';
import { C, expectSettled, listed, running, waitingFor } from '../../support/membership.ts';
import { plainLogin } from '../../support/plain-nats.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOST_VERBS = ['drain', 'undrain', 'forget'];
const refusalOf = (error) => ({ ok: false, error });

/** Each sends a command without waiting for its operation, or waits at a gate, and gives the reply that NATS would. */
const INTERFACES = {
  async 'the CLI'(site: Site) {
    const json = async (...args) => JSON.parse((await site.cli(...args, '--json')).stdout);
    return {
      send(verb, target, { hosts = [], old, new: successor, dryRun, allowDowntime } = {}) {
        const flags = ['--no-wait', dryRun && '--dry-run', allowDowntime && '--allow-downtime'];
        return json(
          ...[verb === 'forget' && 'hosts', verb, target, ...hosts, old, successor, ...flags].filter(Boolean),
        );
      },
      async gate(conditions, timeoutMs) {
        const result = await json('wait', C, '--timeout', `${timeoutMs}ms`, '--for', ...conditions);
        return result.error ? result : { ok: true, data: result };
      },
    };
  },

  async 'the SDK'({ quorate }: Site) {
    return {
      send: (verb, target, body = {}) =>
        quorate[HOST_VERBS.includes(verb) ? 'sendToHost' : 'send'](target, verb, body).catch(refusalOf),
      gate: (conditions, timeoutMs) =>
        quorate.wait(C, conditions, { timeoutMs }).then((data) => ({ ok: true, data }), refusalOf),
    };
  },

  async 'plain NATS'(site: Site) {
    const nats = await connect(plainLogin(site, 'operator'));
    site.onClose(() => nats.close());
    const ask = async (subject, body) =>
      (await nats.request(subject, body && JSON.stringify(body), { timeout: 60_000 })).json();
    return {
      send: (verb, target, body) =>
        ask(`quorate.${HOST_VERBS.includes(verb) ? 'host' : 'cmd'}.${target}.${verb}`, body),
      gate: (conditions, timeoutMs) => ask(`quorate.query.wait.${C}`, { for: conditions, timeoutMs }),
    };
  },
};

for (const [name, open] of Object.entries(INTERFACES)) {
  test.concurrent(`every membership command works through ${name}`, async ({ site }) => {
    const writer = await running(site, ['a'], ['b', 'spare']);
    const { send, gate } = await open(site);
    const refusal = async (...command) => (await send(...command)).error?.code;
    const finished = ({ operation }) =>
      until('the operation is done', async () => (await site.quorate.operation(operation)).state === 'done');
    async function done(...command) {
      const reply = await send(...command);
      expect(reply).toMatchObject({ ok: true, changed: true });
      await finished(reply);
    }

    expect(await refusal('forget', 'spare')).toBe('host-online');
    await site.killHost('spare');
    expect(await refusal('replace', C, { old: 'a', new: 'a' })).toBe('only-voter');
    expect(await send('add', C, { hosts: ['b'], dryRun: true })).toMatchObject({
      changed: false,
      steps: [
        { kind: 'add-learner', voters: 1, failureTolerance: 0 },
        { kind: 'promote', voters: 2, failureTolerance: 0 },
      ],
    });

    await done('pause', C);
    const add = await send('add', C, { hosts: ['b'] });
    await waitingFor(site, add, 'paused');
    expect((await gate(['members=2'], 1000)).error).toMatchObject({
      code: 'timeout',
      message: expect.stringContaining('members=2 (etcd lists a)'),
    });
    await done('resume', C);
    expect(await gate(['hosts=a,b', 'settled'], 45_000)).toMatchObject({ ok: true, data: { settled: true } });
    await done('remove', C, { hosts: ['b'] });
    expect(await listed(site, 'a')).toEqual(['a']);

    expect(await refusal('drain', 'a')).toBe('quorum-at-risk');
    await done('drain', 'a', { allowDowntime: true });
    expect(await site.etcdPids('a')).toEqual([]);
    await done('undrain', 'a');
    await done('replace', C, { old: 'a', new: 'b' });

    await until('spare is offline', async () => (await site.quorate.hosts()).some(({ online }) => !online));
    await done('forget', 'spare');
    await until('spare is off the list', async () =>
      (await site.quorate.hosts()).every(({ name }) => name !== 'spare'),
    );
    expect(await refusal('forget', 'b')).toBe('host-in-use');
    await expectSettled(site, ['b'], writer);
  });
}
