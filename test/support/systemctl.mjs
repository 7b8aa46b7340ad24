#!/usr/bin/env node
// Stands in for systemd on a test's machine. It runs the units' own Exec lines under their User and EnvironmentFile,
// and keeps to their Requires, After, KillMode and StateDirectory, and to a drop-in's ConditionPathExists=!PATH.
// It restarts nothing and confines nothing. Its journal is /var/log/journal.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';

const UNITS = '/etc/systemd/system';
/** Only Quorate's units count here, since the others are those of the test's own machine. */
const PACKAGED = '/usr/lib/systemd/system';
const JOURNAL = '/var/log/journal';
/** At shutdown these targets stop as early as the units' order allows. */
const TARGETS = ['network.target', 'local-fs.target', 'remote-fs.target'];

const pairsIn = (path) =>
  [...readFileSync(path, 'utf8').matchAll(/^(\w+)=('?)(.*)\2$/gm)].map(([, key, , value]) => [key, value]);
const fileOf = (unit) =>
  unit.startsWith('quorate-') && !existsSync(`${UNITS}/${unit}`) ? `${PACKAGED}/${unit}` : `${UNITS}/${unit}`;
const wordsOf = (unit, key) =>
  TARGETS.includes(unit)
    ? []
    : pairsIn(fileOf(unit)).flatMap(([it, value]) => (it === key ? value.split(' ') : []));
const active = () => readdirSync('/run').filter((name) => name.endsWith('.service'));
const note = (line) => appendFileSync(JOURNAL, `${line}\n`);

function exec(unit, key, how) {
  const [program, ...args] = wordsOf(unit, key);
  if (!program) return undefined;
  const [, , uid, gid, , HOME] = execFileSync('getent', ['passwd', ...wordsOf(unit, 'User')], {
    encoding: 'utf8',
  }).split(':');
  const env = {
    PATH: process.env.PATH,
    HOME,
    ...Object.fromEntries(wordsOf(unit, 'EnvironmentFile').flatMap(pairsIn)),
  };
  const log = openSync(JOURNAL, 'a');
  process.umask(wordsOf(unit, 'UMask')[0] ?? '0022');
  const defaults = Object.fromEntries(wordsOf(unit, 'Environment').map((pair) => pair.split('=')));
  const expand = (word) => word.replace(/\$\{(\w+)\}/g, (_, name) => env[name] ?? defaults[name] ?? '');
  return how(program, args.map(expand), {
    uid: Number(uid),
    gid: Number(gid),
    env,
    cwd: '/',
    detached: true,
    stdio: ['ignore', log, log],
  });
}

function isSkipped(unit) {
  const folder = `${UNITS}/${unit}.d`;
  return (existsSync(folder) ? readdirSync(folder) : [])
    .flatMap((name) => pairsIn(`${folder}/${name}`))
    .some(([key, value]) => key === 'ConditionPathExists' && value[0] === '!' && existsSync(value.slice(1)));
}

/** An import finds an etcd's unit through its control group, so this covers the file in /proc that names that. */
function showInControlGroup(unit, pid) {
  writeFileSync(`/run/${unit}.cgroup`, `0::/system.slice/${unit}\n`);
  execFileSync('mount', ['-n', '--bind', `/run/${unit}.cgroup`, `/proc/${pid}/cgroup`]);
}

function start(unit) {
  if (active().includes(unit) || isSkipped(unit)) return;
  for (const required of wordsOf(unit, 'Requires')) start(required);
  for (const name of wordsOf(unit, 'StateDirectory'))
    execFileSync('install', ['-d', '-m', '700', '-o', ...wordsOf(unit, 'User'), `/var/lib/${name}`]);
  const main = exec(unit, 'ExecStart', spawn);
  main?.unref();
  if (unit === 'etcd.service') showInControlGroup(unit, main.pid);
  writeFileSync(`/run/${unit}`, `${main?.pid ?? ''}`);
  note(`Started ${unit}`);
}

async function stopOne(unit) {
  const stop = exec(unit, 'ExecStop', spawnSync);
  const pid = active().includes(unit) && Number(readFileSync(`/run/${unit}`, 'utf8'));
  if (pid && existsSync(`/proc/${pid}`)) {
    const children =
      spawnSync('ps', ['-o', 'pid=', '--ppid', `${pid}`], { encoding: 'utf8' }).stdout.match(/\d+/g) ?? [];
    process.kill(pid, 'SIGTERM');
    while (existsSync(`/proc/${pid}`)) await delay(25);
    if (wordsOf(unit, 'KillMode')[0] !== 'process')
      for (const child of children) if (existsSync(`/proc/${child}`)) process.kill(Number(child), 'SIGKILL');
  }
  rmSync(`/run/${unit}`, { force: true });
  note(`${stop && stop.status !== 0 ? 'Failed to stop' : 'Stopped'} ${unit}`);
}

/** Stops units in dependency order. Where that leaves a choice, it takes the worst one and stops the agent last. */
async function stopAll(units) {
  const left = [...units].sort(
    (a, b) => Number(TARGETS.includes(b)) - Number(TARGETS.includes(a)) || b.localeCompare(a),
  );
  while (left.length > 0) {
    const next = left.find((unit) => !left.some((other) => wordsOf(other, 'After').includes(unit)));
    await stopOne(...left.splice(left.indexOf(next), 1));
  }
}

const withDependents = (unit) =>
  active().filter((it) => it === unit || wordsOf(it, 'Requires').includes(unit));

const VERBS = {
  'daemon-reload': () => undefined,
  'reset-failed': () => undefined,
  cat: (unit) => console.log(readFileSync(fileOf(unit), 'utf8')),
  enable(unit) {
    mkdirSync(UNITS, { recursive: true });
    writeFileSync(`${UNITS}/${unit}.enabled`, '');
  },
  async disable(unit) {
    rmSync(`${UNITS}/${unit}.enabled`, { force: true });
    if (process.argv.includes('--now')) await VERBS.stop(unit);
  },
  start,
  /** Knows only the property MainPID. */
  show(unit) {
    const pid = active().includes(unit) && readFileSync(`/run/${unit}`, 'utf8');
    const label = process.argv.includes('--value') ? '' : 'MainPID=';
    console.log(`${label}${pid && existsSync(`/proc/${pid}`) ? pid : 0}`);
  },
  'is-active': (unit) => process.exit(active().includes(unit) ? 0 : 3),
  stop: (unit) => stopAll(withDependents(unit)),
  async restart(unit) {
    const units = withDependents(unit);
    await stopAll(units);
    for (const it of [unit, ...units]) start(it);
  },
  'try-restart': (unit) => active().includes(unit) && VERBS.restart(unit),
  poweroff: () => stopAll([...TARGETS, ...active()]),
  default() {
    for (const name of readdirSync(UNITS)) if (name.endsWith('.enabled')) start(name.replace('.enabled', ''));
  },
};

const [verb, ...rest] = process.argv.slice(2);
const name = rest.at(-1) ?? '';
await VERBS[verb](name.endsWith('.service') ? name : `${name}.service`);
