import { MODEL_KEY } from '../sim/fakes/signer.ts';
import { stage } from '../sim/simulate.ts';

/** A simulated fleet's life, in which every type of event occurs. Host a keeps its records in `agentOfA`'s folder. */
export async function eventfulLife(agentOfA: string) {
  const { world } = stage(1, ['a', 'b', 'c', 'd'], ['prod', 'old']);
  const { time, quorate, broker, hosts } = world;
  const pass = (ms = 10_000) => time.run(ms);
  const tell = async (command: Promise<unknown>) => {
    await time.drive(command);
    await pass();
  };
  const killEtcdOn = (name: string) => {
    const host = hosts.get(name);
    for (const etcd of host.running.values()) host.exit(etcd, { signal: 'SIGKILL' });
  };

  hosts.get('a').agentId = agentOfA;
  hosts.get('c').mounted = false;
  for (const name of hosts.keys()) world.boot(name);
  await pass();
  const settings = { witnesses: ['c'], san: ['etcd.example.com'], set: { 'snapshot-count': '500' } };
  await tell(quorate.send('prod', 'form', { id: 'first', hosts: ['a', 'b', 'c'], ...settings }));
  hosts.get('c').mounted = true;
  await tell(quorate.send('old', 'form', { hosts: ['a'], tls: 'off' }));
  const { incarnation } = await time.drive(quorate.cluster('old'));
  await tell(quorate.send('old', 'destroy', { confirm: incarnation }));

  // The log loses a decision that the agents have seen.
  const kept = broker.entries.length;
  await tell(quorate.send('prod', 'add', { hosts: ['d'] }));
  broker.crash();
  broker.loseTail(broker.entries.length - kept);
  broker.up = true;
  await pass();
  await tell(quorate.send('prod', 'adopt', {}));

  for (const name of ['app', 'gone'])
    await tell(quorate.send('prod', 'cert-issue', { name, publicKey: MODEL_KEY }));
  await tell(quorate.send('prod', 'cert-forget', { name: 'gone' }));
  await tell(quorate.send('prod', 'pause', {}));
  await tell(quorate.send('prod', 'remove', { hosts: ['b'] }));
  await tell(quorate.send('prod', 'add', { hosts: ['b'] }));
  await tell(quorate.send('prod', 'resume', {}));
  await tell(quorate.send('prod', 'remove', { hosts: ['d'] }));
  await tell(quorate.sendToHost('b', 'drain', {}));
  await tell(quorate.sendToHost('b', 'undrain', {}));

  world.powerOff('c');
  hosts.get('c').address = world.newAddress();
  world.boot('c');
  await pass();
  await tell(quorate.send('prod', 'replace', { old: 'b', new: 'd' }));
  world.powerOff('b');
  await pass();
  await tell(quorate.sendToHost('b', 'forget', {}));
  killEtcdOn('d');
  await pass();

  // It ends in the middle of things: with an operation open, and with events that a has not delivered.
  await tell(quorate.send('prod', 'add', { hosts: ['e'], awaitHosts: true }));
  const entries = broker.entries.map(({ seq, subject, body }) => ({ seq, subject, body }));
  world.cutFromBus('a');
  killEtcdOn('a');
  await pass(100);
  return { entries, records: [...hosts.get('a').records.values()] };
}
