import { expect } from 'vitest';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { kill } from '../../support/process.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

test.concurrent('services log JSON, and exit 0 on SIGTERM although an etcd is frozen', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a']);
  await site.form('prod', ['a']);
  await site.services.get('a').stop('SIGTERM');
  // The next agent's connection to it gets no further than the TLS handshake.
  await site.signalEtcd('a', 'SIGSTOP');
  await site.startAgents(['a']);
  await site.viewWhere('prod', ({ members }) => members[0].reason?.code === 'etcd-unresponsive');

  for (const name of ['a', 'server']) {
    const service = site.services.get(name);
    service.signal('SIGTERM');
    await until(`${name} has exited`, () => !service.running);
    const { code, stdout, stderr } = await service.exited;
    expect({ code, stdout }).toEqual({ code: 0, stdout: '' });
    for (const line of stderr.trim().split('\n'))
      expect(Object.keys(JSON.parse(line))).toEqual(expect.arrayContaining(['level', 'time', 'msg']));
  }
  expect(await processesWith(`--config ${site.dir}/`)).toEqual([]);
  expect(await site.etcdPids()).toHaveLength(1);
});

test.concurrent('a server that is signalled until it exits takes its nats-server along', async ({ site }) => {
  await site.startServer();
  const server = site.services.get('server');
  const buses = () => processesWith(`--config ${site.dir}/`);
  const [{ pid }] = await buses();
  // This holds up the orderly stop, so that a later signal has something to cut short.
  kill(pid, 'SIGSTOP');
  await until('the server has exited', () => {
    server.signal('SIGTERM');
    return !server.running;
  });
  kill(pid, 'SIGCONT');
  await until('its nats-server has exited', async () => (await buses()).length === 0);
});

test.concurrent('agent stop hands leadership over, and the next agent finds no crash', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a', 'b', 'c']);
  await site.form('prod', ['a', 'b', 'c'], { witnesses: ['c'] });
  const { leader } = await site.viewWhere('prod', (view) => ['a', 'b'].includes(view.leader));
  const pids = await site.etcdPids(leader);
  const stop = (...more) => site.cli('agent', 'stop', '--dir', site.agentDir(leader), ...more);

  expect(await stop()).toMatchObject({ code: 1, stderr: expect.stringContaining('still runs') });
  expect(await site.etcdPids(leader)).toEqual(pids);

  await site.services.get(leader).stop('SIGTERM');
  expect(JSON.parse((await stop('--json')).stdout).stopped).toEqual([
    { cluster: 'prod', etcdPid: pids[0], successor: leader === 'a' ? 'b' : 'a' },
  ]);
  expect(await site.etcdPids(leader)).toEqual([]);
  expect(await stop()).toMatchObject({ code: 0, stdout: 'No member was running.\n' });

  await site.startAgents([leader], { env: { QUORATE_STOP_MEMBERS: 'true' } });
  await until('it votes again', async () => (await site.stages('prod', leader)).length >= 6);
  expect((await site.stages('prod', leader)).slice(3)).toEqual(['stopped', 'started', 'voter']);

  const ended = await site.services.get(leader).stop('SIGTERM');
  expect(ended).toMatchObject({ code: 0, stderr: expect.stringContaining('has stopped') });
  expect(await site.etcdPids(leader)).toEqual([]);
});
