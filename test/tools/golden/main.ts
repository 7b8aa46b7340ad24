// Writes what a refactoring must not change into a folder. Run it before and after, and compare the two with `diff -r`.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createProgram } from '../../../services/cli/program.ts';
import { allClusters, allHosts } from '../../../services/projector/lists.ts';
import { flattenEntry } from '../../../shared/contracts/log.ts';
import { Fleet } from '../../../shared/domain/model/fleet.ts';
import { operationView } from '../../../shared/domain/views/operation.ts';
import { simulate } from '../../sim/simulate.ts';
import { sdkNames } from '../pin/names.ts';
import { pinText } from '../pin/pin.ts';
import { PUBLISHED } from '../reference/published.ts';
import { commandDigests, derivedValues } from './stored-values.ts';

const SEEDS = 50;

const [folder] = process.argv.slice(2);
if (!folder) {
  console.error('usage: npm run golden -- FOLDER');
  process.exit(2);
}

function write(name: string, content: unknown) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content, null, 1));
}

const helpTexts = (command) => [
  command.configureOutput({ getOutHelpWidth: () => 120 }).helpInformation(),
  ...command.commands.flatMap(helpTexts),
];

/** Returns the views after each entry of the first release's log, with no agent reporting. */
function fixtureViews() {
  const fleet = new Fleet();
  const input = {
    fleet,
    now: 0,
    wall: new Date('2030-01-02'),
    host: () => ({ presence: 'silent' as const, duplicateAgents: [] }),
    stranded: () => [],
    snapshotStatus: () => undefined,
  };
  const lines = readFileSync('test/fixtures/v1/log.jsonl', 'utf8').trim().split('\n');
  return lines.map((line) => {
    const entry = JSON.parse(line);
    fleet.apply(entry);
    const operations = flattenEntry(entry).map((event) => 'operation' in event && event.operation);
    return {
      clusters: allClusters(input),
      hosts: allHosts(input),
      operations: operations.map((id) => id && operationView(id, input)),
    };
  });
}

write('help.txt', helpTexts(createProgram()).join('\n'));
write('sdk.txt', pinText(sdkNames()));
write('views.json', fixtureViews());
write('command-digests.json', commandDigests());
write('derived-values.json', await derivedValues());
for (const [path, text] of Object.entries(PUBLISHED)) if (path.startsWith('schemas/')) write(path, text);
for (let seed = 1; seed <= SEEDS; seed++)
  write(`seeds/${seed}.txt`, (await simulate(seed)).transcript().join('\n'));
process.exit();
