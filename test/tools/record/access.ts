import { Audit } from '../../../services/access/audit.ts';
import type { Bus } from '../../../shared/bus/bus.ts';
import type { AccessCommand, Grant } from '../../../shared/contracts/access.ts';
import type { AuditEvent } from '../../../shared/contracts/audit.ts';
import { LOG_VERSION } from '../../../shared/contracts/events.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { decideAccess, FIRST_OPERATOR, toAccessEvent } from '../../../shared/domain/access/grants.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';

/** Logs the events of the access service, which the simulator does not run, with the code that the service uses. */
export async function recordAccess(bus: Bus, runtime: Runtime) {
  const { clock, random } = runtime;
  const by = FIRST_OPERATOR;
  const audit = new Audit(bus, () => new Secret('fixture'), runtime);
  const grants = new Map<string, Grant>();
  async function decide(command: AccessCommand) {
    const outcome = decideAccess(command, grants, { id: random.id(), at: clock.wall().toISOString(), by });
    if ('error' in outcome) throw new Error(outcome.error.message);
    grants.set(command.name, outcome.grant);
    await bus.log.appendOnce(subjects.accessEvent(command.name), toAccessEvent(outcome.grant));
    return outcome.grant;
  }

  const limited = { rotate: false, clusters: ['prod', 'team-*'], ttlMs: 86_400_000 };
  const app = await decide({ verb: 'grant', name: 'app', body: { role: 'app', ...limited } });
  await audit.recordDownload(app, undefined, random.id());
  await audit.recordReadmissions([app], by, random.id());
  await decide({ verb: 'grant', name: 'olga', body: { role: 'operator', ...limited } });
  await decide({ verb: 'revoke', name: 'olga', body: {} });
  await audit.recordNewSecret(new Secret('next').id, by);
  // The simulator's hosts have no folders to delete.
  const deletion: AuditEvent = {
    ...{ v: LOG_VERSION, id: random.id(), at: clock.wall().toISOString(), by },
    ...{ type: 'set-aside.deletion-ordered', name: 'prod', host: 'b', member: random.id(), bytes: 4096 },
  };
  await bus.log.appendOnce(subjects.auditEvent('prod'), deletion);
  await bus.log.appendOnce(subjects.auditEvent('gone'), {
    ...{ v: LOG_VERSION, id: random.id(), at: clock.wall().toISOString(), by },
    ...{ type: 'snapshot.deleted', name: 'gone', snapshot: 'old' },
  });
}
