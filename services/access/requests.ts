import type { Bus } from '../../shared/bus/bus.ts';
import { stopAll } from '../../shared/bus/bus.ts';
import { type AccessCommand, AccessCommands } from '../../shared/contracts/access.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import { Name } from '../../shared/contracts/names.ts';
import { type Parsed, parseBody, parseValue, quote } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';

export const QUEUE = 'registrars';

export function parseAccessCommand(subject: string, text: string): Parsed<AccessCommand> {
  const tokens = subject.split('.').slice(2);
  const verb = tokens.pop() ?? '';
  if (verb !== 'grant' && verb !== 'revoke') {
    return refuse({
      code: 'unknown-verb',
      message: `verb: ${quote(verb)} is not a command on access`,
      hint: 'After "quorate.access." comes NAME.grant, NAME.revoke, list, readmit or token.',
    });
  }
  const name = parseValue(Name, tokens.join('.'), 'name');
  if (!name.ok) return name;
  const body = parseBody(AccessCommands[verb], text);
  return body.ok ? { ok: true, value: { verb, name: name.value, body: body.value } as AccessCommand } : body;
}

/** Refuses all access requests. On a bus that cannot tell its clients apart, nothing would enforce a grant. */
export const refuseAccessRequests = (bus: Bus): (() => void) =>
  stopAll(
    ...[subjects.accessRequests, subjects.secretRequests].map((subject) =>
      bus.subscribe(
        subject,
        (message) =>
          message.reply(
            refuse({
              code: 'bus-open',
              message: "this bus does not use Quorate's accounts: whoever is on it may do everything",
              hint: '"quorate server" secures its own bus. For another, see "A NATS server of your own" in docs/deployment.md.',
            }),
          ),
        QUEUE,
      ),
    ),
  );
