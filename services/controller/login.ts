import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import type { EncryptedLogin, Login, LoginCheck } from '../../shared/contracts/login.ts';
import { quote } from '../../shared/contracts/parse.ts';
import type { CommandOrigin, Outcome } from '../../shared/domain/engine/open-operation.ts';
import { assess } from '../../shared/domain/health/assess.ts';
import type { LoginCommand } from '../../shared/operations/index.ts';
import { setLogin } from '../../shared/operations/login/commands.ts';
import { describeFlaw } from '../../shared/reasons/login.ts';
import { computeDigest } from '../../shared/runtime/digest.ts';
import type { DecisionWriter } from './decision-writer.ts';

async function tryLogin(writer: DecisionWriter, name: string, login: Login): Promise<LoginCheck> {
  const { input } = writer.context();
  const cluster = input.fleet.clusters.get(name);
  const voter =
    cluster &&
    assess(cluster, input).members.find(
      ({ role, health, own, interrupted }) =>
        role === 'voter' && health === 'up' && own?.quorum && !interrupted,
    );
  const agentStatus = voter && input.host(voter.host);
  if (!voter || agentStatus?.presence !== 'online')
    return { failure: 'no voter has a quorum and an agent that reports' };
  const check = await writer.checkLogin(agentStatus.report, voter.incarnation, login);
  return 'failure' in check ? { failure: `${voter.host}: ${check.failure}` } : check;
}

/** Refuses a login that etcd rejects, so that a typo never replaces a working login. Otherwise returns warnings. */
async function validateLogin(
  writer: DecisionWriter,
  name: string,
  login: Login,
): Promise<Reason[] | Refusal> {
  const check = await tryLogin(writer, name, login);
  const unchecked = (why: string): Reason => ({
    code: 'login-unchecked',
    message: `the login of ${quote(login.user)} could not be tried on ${name} (${why})`,
    hint: `If etcd refuses it later, "quorate status ${name}" says so.`,
  });
  if ('failure' in check) return [unchecked(check.failure)];
  if (check.verdict === 'auth-off') return [unchecked("etcd's auth is off")];
  if (check.verdict === 'works') return [];
  return refuse({
    code: 'login-refused',
    message: describeFlaw(name, login.user, check.verdict),
    hint: `Nothing was changed. ${check.verdict === 'wrong' ? 'Check the user and the password. To change a password, change it in etcd first.' : 'Grant the role with "etcdctl user grant-role", or use another user.'}`,
  });
}

/** Returns a cluster's login under the current secret. One that this server cannot decrypt stays as it is. */
function reencrypt({ signer, state }: DecisionWriter, cluster: string): EncryptedLogin | undefined {
  const stored = state.fleet.clusters.get(cluster)?.spec.login;
  const login = stored && signer.decryptLogin(cluster, stored);
  return login ? signer.encryptLogin(cluster, login) : stored;
}

/** Encrypts and tests a command's login. Returns the origin to record it under, and a function that decides it. */
export async function prepareLogin(
  writer: DecisionWriter,
  { verb, target, body }: LoginCommand,
  given: CommandOrigin,
): Promise<{ ok: true; origin: CommandOrigin; decideNow(): Outcome | Refusal } | Refusal> {
  const login = verb === 'login-set' ? { user: body.user, password: body.password } : undefined;
  const encrypted = login && writer.signer.encryptLogin(target, login);
  // The usual digest of the command's body would let anyone who reads the log test guesses at the password.
  const command = given.command && { ...given.command, digest: computeDigest([verb, target, encrypted?.id]) };
  const origin = { ...given, command };
  // Another command may change the login before this one is recorded, and must not be undone.
  const decide = () =>
    setLogin(
      target,
      verb === 'login-reencrypt' ? reencrypt(writer, target) : encrypted,
      origin,
      writer.context(),
    );

  const first = decide();
  if (!first.ok) return first;
  const warnings = login && first.repeatOfSeq === undefined ? await validateLogin(writer, target, login) : [];
  if (!Array.isArray(warnings)) return warnings;
  const decideNow = (): Outcome | Refusal => {
    const outcome = decide();
    return outcome.ok ? { ...outcome, warnings } : outcome;
  };
  return { ok: true, origin, decideNow };
}
