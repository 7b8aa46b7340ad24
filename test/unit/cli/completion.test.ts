import { expect, test } from 'vitest';
import { suggest } from '../../../services/cli/completion/suggest.ts';
import { createProgram } from '../../../services/cli/program.ts';

const NAMES = { clusters: ['prod', 'staging'], hosts: ['a', 'b'] };
const program = createProgram();

/** The candidates for the end of a line, followed by the kind of paths. */
async function offered(line: string) {
  const { candidates, paths } = await suggest(program, line.split(' '), async (kind) => NAMES[kind]);
  return [...candidates.map(({ word }) => word), ...(paths ? [`<${paths}>`] : [])].join(' ');
}

test.for([
  ['res', 'resume restart restore'],
  ['_', ''],
  ['help snapshot s', 'save schedule'],
  ['--credentials status --json sta', 'status'],
  ['agent --dir stop st', 'status stop'],
  ['completion ', 'bash zsh fish'],
  ['programs check ', 'etcd nats-server'],
  ['programs check etcd ', '<files>'],
  ['replace ', 'prod staging'],
  ['replace --timeout 5s prod --json a ', 'a b'],
  ['add prod a ', 'a b'],
  ['drain a --dr', '--dry-run'],
  ['drain -- --dr', ''],
  ['form prod --hosts a,', 'a,b'],
  ['form prod --hosts=b,', '--hosts=b,a'],
  ['form prod --from-snapshot ', 'prod staging <files>'],
  ['form prod --metrics-port ', 'off'],
  ['form prod --id --', ''],
  ['dev --hosts ', ''],
  ['dev --dir=', '<folders>'],
  ['snapshot verify prod --host ', 'a b'],
  ['access grant x --clusters prod,', 'prod,staging'],
  ['wait --for healthy ', ''],
  ['wait --for healthy --json ', 'prod staging'],
  ['nonsense sta', ''],
])('"quorate %s" is offered "%s"', async ([line, expected]) => {
  expect(await offered(line)).toBe(expected);
});

test('every flag of every command is offered', async () => {
  const below = (parent, line: string) =>
    parent.commands.flatMap((it) => [[it, `${line}${it.name()} `], ...below(it, `${line}${it.name()} `)]);
  for (const [{ options }, line] of below(program, '')) {
    const flags = options.filter(({ hidden }) => !hidden).map(({ long }) => long);
    expect((await offered(`${line}-`)).split(' ')).toEqual([...flags, '--help']);
  }
});

test('the control plane is asked only for names, on the bus that the line gives', async () => {
  const asked = [];
  const lines = ['sta', 'status --', 'apply -f ', '--nats=nats://n drain --credentials c.json '];
  for (const line of lines)
    await suggest(program, line.split(' '), async (...question) => {
      asked.push(question);
      return [];
    });
  expect(asked).toEqual([['hosts', { nats: 'nats://n', credentials: 'c.json' }]]);
});
