import { range, testSeeds } from './run-seeds.ts';

testSeeds([
  ['the first seeds', [], range(1, 50)],
  ['the first seeds of the import', ['--import'], range(1, 3)],
  ['the first seeds of the autopilot', ['--autopilot'], range(1, 15)],
]);
