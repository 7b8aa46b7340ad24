import type { Bus } from '../../../shared/bus/bus.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { type CheckUp, CheckUpRequest } from '../../../shared/contracts/doctor.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { findEtcd } from '../etcd/process.ts';
import { isFinal, isObserved, type MemberRecord } from '../member/record.ts';
import { readRecords } from './agent-folder.ts';
import { checkAddress } from './checks/address.ts';
import { checkBinary } from './checks/binary.ts';
import type { CheckContext } from './checks/check.ts';
import { checkStorage, firstFailure } from './checks/index.ts';
import { checkMetricsPort, checkPorts } from './checks/ports.ts';
import { agentPaths } from './options.ts';

/** Whether a member's ports may be tested. A running etcd would make them look busy, and a starting one needs them. */
async function canTestPorts(context: CheckContext, { assignment, stage }: MemberRecord): Promise<boolean> {
  if (stage !== 'blocked' && assignment.intent !== 'stop') return false;
  return !(await findEtcd(agentPaths(context.options).data(assignment)));
}

async function findProblems(context: CheckContext, record?: MemberRecord): Promise<Reason[]> {
  const withPorts = !record || (await canTestPorts(context, record));
  return runChecks(context, record?.assignment, withPorts);
}

/** Returns the first problem in each of storage, network and programs. */
async function runChecks(
  context: CheckContext,
  assignment: Assignment | undefined,
  withPorts: boolean,
): Promise<Reason[]> {
  const checks = [
    checkStorage,
    withPorts ? firstFailure(checkAddress, checkPorts, checkMetricsPort) : checkAddress,
    checkBinary,
  ];
  const found = await Promise.all(checks.map((check) => check(context, assignment)));
  return found.filter((reason) => reason !== undefined);
}

/** Returns every problem that would keep one of the host's members from starting, or a first member if it has none. */
async function checkUp(context: CheckContext): Promise<Reason[]> {
  const records = (await readRecords(context.options.dir)).filter(
    ({ assignment }) => !isFinal(assignment.intent),
  );
  if (records.length === 0) return findProblems(context);
  // An observed member is not the agent's to start.
  const own = records.filter((record) => !isObserved(record));
  const problems = (await Promise.all(own.map((record) => findProblems(context, record)))).flat();
  return [...new Map(problems.map((reason) => [reason.message, reason])).values()];
}

const checksFailed = (host: string, error: unknown): Reason => ({
  code: 'agent-error',
  host,
  message: `the agent on ${host} cannot run its host checks: ${errorMessage(error)}`,
  hint: 'Check the disks under its --dir and --etcd-dir.',
});

/** Runs the checks that disturb no etcd, for a member or for any new one. It never throws. */
export const runChecksOrSayWhy = (context: CheckContext, assignment?: Assignment): Promise<Reason[]> =>
  runChecks(context, assignment, false).catch((error) => [checksFailed(context.options.host, error)]);

/** Answers requests from `quorate doctor`. Returns a function that stops serving. */
export function serveCheckUps(context: CheckContext, bus: Bus): () => void {
  const { host, address, ports } = context.options;
  return bus.subscribe(subjects.checkUp(host), async (message) => {
    const request = parseBody(CheckUpRequest, message.body);
    if (!request.ok) return message.reply(request);
    const target = request.value.of;
    if (target && (target.address !== address || target.ports.first !== ports.first)) return;
    const problems = await checkUp(context).catch((error) => [checksFailed(host, error)]);
    message.reply({ ok: true, problems } satisfies CheckUp);
  });
}
