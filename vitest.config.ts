import { defineConfig } from 'vitest/config';

const realProcesses = { maxConcurrency: 2, testTimeout: 180_000, hookTimeout: 60_000 };

/** These differ from the tests beside them only in how long they take. */
const SLOW = ['test/{e2e,sim}/**/*.slow.test.ts'];

const unit = { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 120_000 } };
const sim = {
  test: { name: 'sim', include: ['test/sim/**/*.test.ts'], exclude: SLOW, testTimeout: 120_000 },
};
// Its cases mostly wait for etcd, so all of a file's run at once.
const contract = {
  test: { name: 'contract', include: ['test/contract/**/*.test.ts'], ...realProcesses, maxConcurrency: 20 },
};
const e2e = { test: { name: 'e2e', include: ['test/e2e/**/*.test.ts'], exclude: SLOW, ...realProcesses } };
const long = { test: { name: 'long', include: SLOW, ...realProcesses } };
const scale = { test: { name: 'scale', include: ['test/scale/**/*.test.ts'], ...realProcesses } };
const hosts = { test: { name: 'hosts', include: ['test/hosts/**/*.test.ts'], ...realProcesses } };
const browser = { test: { name: 'browser', include: ['test/browser/**/*.test.ts'], ...realProcesses } };
// Each install from git builds the package anew.
const install = {
  test: {
    name: 'install',
    include: ['test/install/**/*.test.ts'],
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
};
const clients = {
  test: {
    name: 'clients',
    include: ['test/clients/**/*.test.ts'],
    globalSetup: 'test/support/client-tools.ts',
    ...realProcesses,
  },
};
// One emulated guest at a time. A file's cases share it, and each begins where the last one ended.
const boot = {
  test: {
    name: 'boot',
    include: ['test/boot/**/*.test.ts'],
    fileParallelism: false,
    testTimeout: 3_600_000,
    hookTimeout: 3_600_000,
  },
};

/** These choose their own versions of etcd, so the matrix would only repeat them. */
const OWN_VERSIONS = [
  'test/e2e/rollouts/{version-chain,downgrade,upgrade}.slow.test.ts',
  'test/e2e/interfaces/no-failed-calls.slow.test.ts',
];

/** `npm test` has to stay within minutes, and network namespaces need Linux and privileges. */
const BY_MODE = {
  long: [long],
  scale: [scale],
  hosts: [hosts],
  browser: [browser],
  install: [install],
  clients: [clients],
  boot: [boot],
  matrix: [unit, sim, contract, e2e, { test: { ...long.test, exclude: OWN_VERSIONS } }],
};

export default defineConfig(({ mode }) => ({
  test: {
    globalSetup: 'test/support/global-setup.ts',
    // Each end-to-end file runs a dozen processes. More at once starve etcd into holding elections.
    maxWorkers: mode in BY_MODE ? 2 : 3,
    projects: BY_MODE[mode] ?? [unit, sim, contract, e2e],
  },
}));
