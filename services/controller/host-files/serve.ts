import * as z from 'zod';
import { Allowance } from '../../../shared/bus/allowance.ts';
import { type Message, onOutage, stopAll } from '../../../shared/bus/bus.ts';
import { refuse } from '../../../shared/contracts/errors.ts';
import { QUOTAS } from '../../../shared/contracts/limits.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { parseValue, quote } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { redact } from '../../../shared/domain/access/redact.ts';
import { QUEUE } from '../serve-commands.ts';
import type { HostFilesDeps } from './ask-agent.ts';
import { answerLogs } from './logs.ts';
import { answerDelete, answerList } from './set-aside.ts';

const Target = z.object({ cluster: Name, host: Name });

const refuseOnOutage = onOutage((error) =>
  refuse(error.refusal ?? { code: 'log-unavailable', message: error.message, hint: 'Ask again.' }),
);

async function route(deps: HostFilesDeps, message: Message): Promise<unknown> {
  const { subject } = message;
  const [, , first = '', second = '', third = ''] = subject.split('.');
  if (subject === subjects.logs(first, second)) {
    const target = parseValue(Target, { cluster: first, host: second });
    return target.ok ? answerLogs(deps, target.value, message) : target;
  }
  if (subject === subjects.setAsideList(first)) {
    const host = parseValue(Name, first, 'host');
    return host.ok ? answerList(deps, host.value, message) : host;
  }
  if (subject === subjects.setAsideDelete(first, third)) {
    const target = parseValue(Target, { cluster: third, host: first });
    return target.ok ? answerDelete(deps, target.value, message) : target;
  }
  return refuse({
    code: 'unknown-verb',
    message: `${quote(subject)} is no request that Quorate has`,
    hint: `Use ${subjects.logs('CLUSTER', 'HOST')}, ${subjects.setAsideList('HOST')} or ${subjects.setAsideDelete('HOST', 'CLUSTER')}.`,
  });
}

/** Passes callers' requests for etcd's logs and set-aside data on to the agents. Returns a function that stops it. */
export function serveHostFiles(deps: HostFilesDeps): () => void {
  const { bus, log } = deps;
  const open = new Allowance("requests for hosts' files under way", QUOTAS.hostFiles, deps);
  const handle = (message: Message) =>
    open
      .during(message.caller, () => route(deps, message).catch(refuseOnOutage))
      .then(
        (answer) => message.reply(redact(message.caller, answer)),
        (err) => log.error({ subject: message.subject, err }, "a request for a host's files met a bug"),
      );
  return stopAll(
    bus.subscribe(subjects.logRequests, handle, QUEUE),
    bus.subscribe(subjects.setAsideRequests, handle, QUEUE),
  );
}
