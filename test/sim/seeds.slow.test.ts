import { range, testSeeds } from './run-seeds.ts';

/**
 * Each of these seeds has failed once. What a seed does changes with the product and with the generator, so the lasting
 * record of each bug is in `findings.test.ts`.
 */
const KEPT = [
  62, 128, 146, 172, 202, 238, 249, 424, 498, 640, 1012, 1054, 1068, 1362, 1612, 2002, 2299, 2652, 2676, 2810,
  2818, 2984, 3287, 3318, 3428, 3758, 4695, 4822, 4965, 5499, 5746, 6216, 6730, 7046, 7051, 7103, 7689, 8503,
  8659, 8954, 9246, 9581, 10122, 11804, 15139, 15365, 15742, 17428, 22733, 24712, 26504, 27120, 30438, 31128,
  32162, 35558, 39676, 42878, 51437, 53966, 54306, 57014, 57494, 62558, 62584, 63694, 64256, 64526, 65337,
  65362, 65584, 67404, 68158, 70322, 71660, 72240, 72320, 74900, 76369, 77212, 82752, 83478, 86525, 86920,
  87002, 87637, 90675, 90864, 92974, 93722, 93888, 94134, 94656, 95194, 96360, 96726, 99668, 100246, 102596,
  103424, 115424, 116540, 117966, 121948,
];

/** `import-findings.test.ts` has the lasting record of these. */
const KEPT_IMPORTS = [32, 47, 94, 98, 117, 307, 862, 1821, 1959];

/** `autopilot.test.ts` has the lasting record of these. */
const KEPT_AUTOPILOT = [88, 1282, 1292, 1420, 2626, 10189, 12041, 13968, 16562, 18043];

testSeeds([
  ['further seeds, and all that ever failed,', [], [...range(51, 200), ...KEPT]],
  ['further seeds of the import', ['--import'], [...range(4, 9), ...KEPT_IMPORTS]],
  ['further seeds of the autopilot', ['--autopilot'], [...range(16, 60), ...KEPT_AUTOPILOT]],
]);
