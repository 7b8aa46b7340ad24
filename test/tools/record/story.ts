import { subjects } from '../../../shared/contracts/subjects.ts';
import { CA_FIELDS, startExisting } from '../../sim/existing.ts';
import { MemoryBus } from '../../sim/fakes/bus.ts';
import { Process } from '../../sim/fakes/process.ts';
import { NEW, OLD, REJECTED_FLAG } from '../../sim/fakes/programs.ts';
import { MODEL_KEY, modelKey } from '../../sim/fakes/signer.ts';
import { importSnapshot } from '../../sim/maintenance.ts';
import { createJudgedWorld } from '../../sim/simulate.ts';
import { recordAccess } from './access.ts';

/** Simulates a fleet so that every type of event occurs. The agent of host `a` has the id `agentOfA`. */
export async function simulateAllEvents(agentOfA: string) {
  const { world } = createJudgedWorld(1, [...'abcdfgh'], ['prod', 'old', 'free', 'safe', 'theirs']);
  const { time, quorate, broker, hosts } = world;
  const clock = new Process('story', time);
  const bus = new MemoryBus(broker, clock);
  const pass = (ms = 10_000) => time.run(ms);
  const sendAndWait = async (command: Promise<unknown>) => {
    await time.drive(command);
    await pass();
  };
  const killEtcdOn = (name: string) => {
    const host = hosts.get(name);
    for (const etcd of host.running.values()) host.exit(etcd, { signal: 'SIGKILL' });
  };

  hosts.get('a').agentId = agentOfA;
  hosts.get('c').mounted = false;
  for (const { programs } of hosts.values()) programs.installed.push(NEW);
  for (const name of hosts.keys()) world.boot(name);
  await pass();
  const settings = {
    witnesses: ['c'],
    san: ['etcd.example.com'],
    set: { 'snapshot-count': '500' },
    etcdVersion: OLD,
  };
  await sendAndWait(quorate.send('prod', 'form', { id: 'first', hosts: ['a', 'b', 'c'], ...settings }));
  hosts.get('c').mounted = true;
  await sendAndWait(quorate.send('old', 'form', { hosts: ['a'], tls: 'off' }));
  await sendAndWait(quorate.send('old', 'login-set', { password: 'modelled' }));
  const confirming = async (name: string) => ({
    confirm: (await time.drive(quorate.cluster(name))).incarnation,
  });
  await sendAndWait(quorate.send('old', 'destroy', await confirming('old')));

  // A second cluster is restored, loses its quorum, is recovered, and is released.
  const fromSnapshot = importSnapshot(world, 'free');
  await sendAndWait(quorate.send('free', 'form', { hosts: ['a', 'd'], fromSnapshot }));
  await sendAndWait(
    quorate.send('free', 'restore', { snapshot: fromSnapshot, ...(await confirming('free')) }),
  );
  world.powerOff('d');
  await pass();
  hosts.get('a').restoreMs = 20_000;
  await sendAndWait(quorate.send('free', 'recover', await confirming('free')));
  await sendAndWait(quorate.send('free', 'cancel', {}));
  hosts.get('a').restoreMs = 30;
  await sendAndWait(quorate.send('free', 'recover', await confirming('free')));
  world.boot('d');
  await pass();
  await sendAndWait(quorate.send('free', 'export', {}));
  await sendAndWait(quorate.send('free', 'release', { exportSeq: world.broker.entries.length }));

  // A third cluster gets TLS, another name and new CAs, and revokes an application's certificate.
  await sendAndWait(quorate.send('safe', 'form', { hosts: ['a', 'b', 'c'], tls: 'off' }));
  await time.drive(quorate.send('safe', 'restart', { tls: 'on' }));
  await sendAndWait(quorate.send('safe', 'restart', { tls: 'on', allowDowntime: true }));
  await pass(60_000);
  await sendAndWait(quorate.send('safe', 'restart', { san: ['safe.example.com'] }));
  const renew = async (name: string) => {
    const body = { name, publicKey: modelKey(name), willConfirm: true };
    const { issued } = await time.drive(quorate.send('safe', 'cert-issue', body));
    const { serial } = JSON.parse(issued.certificate);
    await sendAndWait(quorate.send('safe', 'cert-confirm', { name, serial }));
  };
  for (const name of ['billing', 'idle']) await renew(name);
  await sendAndWait(quorate.send('safe', 'cert-rotate-ca', {}));
  await pass(60_000);
  await renew('billing');
  await sendAndWait(quorate.send('safe', 'cert-rotate-ca', { force: true }));
  await pass(60_000);
  await sendAndWait(quorate.send('safe', 'cert-revoke', { name: 'billing' }));
  await pass(60_000);
  await sendAndWait(quorate.send('safe', 'destroy', await confirming('safe')));

  // A cluster that Quorate did not form is partly taken over, handed back, and then taken over with its CA's key.
  const existing = await startExisting(world, { cluster: 'theirs', voters: ['f', 'g', 'h'], tls: true });
  await time.drive(quorate.send('theirs', 'import', { hosts: existing.hosts }));
  await time.run(60_000, () => existing.supervisors.filter(({ hasLetGo }) => hasLetGo).length === 2);
  await sendAndWait(quorate.send('theirs', 'cancel', {}));
  await pass();
  await sendAndWait(quorate.send('theirs', 'import', { hosts: existing.hosts, ...CA_FIELDS }));
  await pass(30_000);
  await sendAndWait(quorate.send('theirs', 'destroy', await confirming('theirs')));

  // The log loses a decision that the agents have seen.
  const kept = broker.entries.length;
  await sendAndWait(quorate.send('prod', 'add', { hosts: ['d'] }));
  broker.crash();
  broker.loseTail(broker.entries.length - kept);
  broker.up = true;
  await pass();
  await sendAndWait(quorate.send('prod', 'adopt', {}));

  for (const name of ['app', 'gone'])
    await sendAndWait(quorate.send('prod', 'cert-issue', { name, publicKey: MODEL_KEY }));
  await sendAndWait(quorate.send('prod', 'cert-forget', { name: 'gone' }));
  await sendAndWait(quorate.send('prod', 'pause', {}));
  await sendAndWait(quorate.send('prod', 'remove', { hosts: ['b'] }));
  await sendAndWait(quorate.send('prod', 'add', { hosts: ['b'] }));
  await sendAndWait(quorate.send('prod', 'resume', {}));
  await sendAndWait(quorate.send('prod', 'remove', { hosts: ['d'] }));
  await sendAndWait(quorate.sendToHost('b', 'drain', {}));
  await sendAndWait(quorate.sendToHost('b', 'undrain', {}));

  world.powerOff('c');
  hosts.get('c').address = world.newAddress();
  world.boot('c');
  await pass();
  await sendAndWait(quorate.send('prod', 'replace', { old: 'b', new: 'd' }));
  world.powerOff('b');
  await pass();
  await sendAndWait(quorate.sendToHost('b', 'forget', {}));
  killEtcdOn('d');
  await pass();

  await sendAndWait(quorate.send('prod', 'members', { hosts: ['a', 'c', 'd'], witnesses: ['d'] }));
  await sendAndWait(quorate.send('prod', 'snapshot-schedule', { keep: 48 }));
  await sendAndWait(quorate.send('prod', 'snapshot-save', {}));
  const { id } = await time.drive(quorate.snapshots.find('prod'));
  await sendAndWait(bus.request(subjects.snapshotRequest('prod', 'read'), { id, chunk: 0 }, 5000));
  await sendAndWait(
    recordAccess(bus, { clock, random: world.noise, log: console, signal: new AbortController().signal }),
  );
  await sendAndWait(quorate.send('prod', 'restart', { set: { [REJECTED_FLAG]: '1' } }));
  await sendAndWait(quorate.send('prod', 'upgrade', { to: NEW }));
  await pass();

  // The autopilot clears one NOSPACE alarm, and its policy leaves the next to a person.
  for (const autoDefrag of [true, false]) {
    await sendAndWait(quorate.send('prod', 'policy', { autoDefrag }));
    for (const { data } of world.network.groups.values()) data.fill();
    await pass(30_000);
  }
  await sendAndWait(quorate.send('prod', 'pause', {}));
  await sendAndWait(quorate.send('prod', 'defrag', {}));
  await sendAndWait(quorate.send('prod', 'defrag', { allowDowntime: true }));
  await sendAndWait(quorate.send('prod', 'resume', {}));
  await pass();

  // The recording ends with an operation open, and with events that host `a` has not delivered.
  await sendAndWait(quorate.send('prod', 'add', { hosts: ['e'], awaitHosts: true }));
  const entries = broker.entries.map(({ seq, subject, body }) => ({ seq, subject, body }));
  world.cutFromBus('a');
  killEtcdOn('a');
  await pass(100);
  return { entries, records: [...hosts.get('a').records.values()], snapshots: world.storage.files };
}
