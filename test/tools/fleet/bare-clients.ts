import { setTimeout as delay } from 'node:timers/promises';
import type { NatsConnection } from 'nats';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { hostCredentials, hostName, plainClient, shareTlsContext } from './logins.ts';

const CONNECTS_PER_SECOND = 500;

async function beatAfterReconnect(nats: NatsConnection, subject: string) {
  for await (const { type } of nats.status()) if (type === 'reconnect') break;
  for (; ; await delay(TIMING.heartbeatMs)) nats.publish(subject);
}

/** Connects standard NATS clients as hosts. Each subscribes as an agent does, and is silent until it reconnects. */
export async function runBareClients(dir: string, first: number, count: number) {
  const credentialsOf = await hostCredentials(dir);
  shareTlsContext(credentialsOf(hostName(first)));
  for (let index = first; index < first + count; index++) {
    const name = hostName(index);
    const nats = await plainClient(credentialsOf(name));
    for (const subject of [subjects.toAgent(name), subjects.rollCall])
      nats.subscribe(subject, { callback: Boolean });
    void beatAfterReconnect(nats, subjects.answer(name, 'back'));
    await delay(1000 / CONNECTS_PER_SECOND);
  }
  console.log('ready');
}
