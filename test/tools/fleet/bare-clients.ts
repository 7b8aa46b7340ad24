import { setTimeout as delay } from 'node:timers/promises';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { hostCredentials, hostName, plainClient, shareTlsContext } from './logins.ts';

const CONNECTS_PER_SECOND = 500;

/** Connects standard NATS clients as hosts. Each subscribes as an agent does, and speaks only after a reconnection. */
export async function runBareClients(dir: string, first: number, count: number) {
  const credentialsOf = await hostCredentials(dir);
  shareTlsContext(credentialsOf(hostName(first)));
  for (let index = first; index < first + count; index++) {
    const name = hostName(index);
    const nats = await plainClient(credentialsOf(name));
    for (const subject of [subjects.toAgent(name), subjects.rollCall])
      nats.subscribe(subject, { callback: Boolean });
    void (async () => {
      for await (const { type } of nats.status())
        if (type === 'reconnect') nats.publish(subjects.report(name));
    })();
    await delay(1000 / CONNECTS_PER_SECOND);
  }
  console.log('ready');
}
