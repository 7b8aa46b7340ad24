import { randomUUID } from 'node:crypto';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { hostCredentials, plainClient, serverCredentials } from './logins.ts';

const TICK_MS = 10;

/**
 * Floods the bus from one cluster until the process is ended. A host repeats its member's `voter` event and its report,
 * and the operator `flooder` pauses and resumes the cluster. Each of the three is sent `perSecond` times a second,
 * without waiting for answers.
 */
export async function flood(dir: string, cluster: string, host: string, perSecond: number) {
  const [agent, operator, inside] = await Promise.all([
    hostCredentials(dir).then((of) => plainClient(of(host))),
    serverCredentials(dir, 'flooder').then(plainClient),
    serverCredentials(dir, 'control-plane').then(plainClient),
  ]);
  const subject = subjects.memberEvent(cluster, host, 'voter');
  const { streams } = await inside.jetstreamManager();
  const event = (await streams.getMessage('QUORATE', { last_by_subj: subject })).json<object>();
  let report: { number: number } | undefined;
  const reports = inside.subscribe(subjects.from('host', host, subjects.report(host)), { max: 1 });
  for await (const message of reports) report = message.json();
  await inside.close();

  const startedAt = performance.now();
  let sent = 0;
  setInterval(() => {
    for (const due = ((performance.now() - startedAt) * perSecond) / 1000; sent < due; sent++) {
      agent.publish(subject, JSON.stringify({ ...event, id: randomUUID() }));
      agent.publish(subjects.report(host), JSON.stringify({ ...report, number: report.number + sent }));
      operator.publish(subjects.command(cluster, sent % 2 === 0 ? 'pause' : 'resume'), '{}');
    }
  }, TICK_MS);
  console.log('ready');
}
