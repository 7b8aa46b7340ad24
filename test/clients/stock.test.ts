import { expect } from 'vitest';
import { PYTHON_ENV, tools } from '../support/client-tools.ts';
import { outputOf } from '../support/docs.ts';
import { natsCliExamples } from '../support/nats-cli.ts';
import type { Child } from '../support/process.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const PYTHON = [tools.python, 'test/clients/python/stock.py'];
const GO = [tools.goProgram('stock')];
const ORDERED = {
  'python-ordered': [...PYTHON, 'ordered'],
  'go-ordered': [...GO, 'ordered'],
  'go-legacy-ordered': [...GO, 'legacy-ordered'],
};
const DURABLE = {
  'python-push': [...PYTHON, 'push'],
  'python-pull': [...PYTHON, 'pull'],
  'go-pull': [...GO, 'pull'],
};

/** Waits until each reader has printed the last of the sequences, and expects it to have printed exactly those. */
async function expectRead(readers: Record<string, Child>, seqs: number[]) {
  for (const [name, reader] of Object.entries(readers)) {
    const printed = () => reader.stdout.split('\n').filter(Boolean).map(Number);
    const hasEnded = () => !reader.running || printed().includes(seqs.at(-1));
    // The assertion below shows more than a timeout would.
    await until(`${name} has read the last event`, hasEnded, 60_000).catch(Boolean);
    expect.soft(printed(), `${name}: ${reader.stderr}`).toEqual(seqs);
  }
}

test('a viewer’s stock consumers read member events, and resume after a restart of the server', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a'], { pairs: 2 });
  const env = { ...PYTHON_ENV, QUORATE_CREDENTIALS: await site.grant('vera', 'viewer') };
  const cli = await natsCliExamples(site);
  const start = (argvs: Record<string, string[]>, suffix: string) =>
    Object.fromEntries(
      Object.entries(argvs).map(([name, argv]) => {
        const reader = site.spawn(name in DURABLE ? [...argv, name + suffix] : argv, env);
        return [name + suffix, reader];
      }),
    );
  async function form(cluster: string) {
    await site.form(cluster, ['a']);
    return (await site.events(cluster))
      .filter(({ type }) => type.startsWith('member.'))
      .map(({ seq }) => seq);
  }

  const before = await form('first');
  const staying = start({ ...ORDERED, ...DURABLE }, '-staying');
  const leaving = start(DURABLE, '-leaving');
  await expectRead({ ...staying, ...leaving }, before);
  const listed = await outputOf(cli('vera', 'consumer'));
  for (const name of ['voters', ...Object.keys(leaving)]) expect(listed.split('\n')).toContain(name);
  expect(await outputOf(cli('vera', 'next'))).toBe('first: a votes\n');

  await Promise.all(Object.values(leaving).map((reader) => reader.stop()));
  await site.services.get('server').stop('SIGTERM');
  await site.startServer();
  const after = await form('second');

  await expectRead(start(DURABLE, '-leaving'), after);
  expect(await outputOf(cli('vera', 'next'))).toBe('second: a votes\n');
  await expectRead(staying, [...before, ...after]);
});
