// Reads an old etcd's identity and health, with calls that change nothing.

import { once } from 'node:events';
import { get as getPlain, type IncomingMessage } from 'node:http';
import { get as getSecure } from 'node:https';
import type { SecureContext } from 'node:tls';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { EtcdId } from '../../../shared/contracts/names.ts';
import type { ListedEtcd, SurveyRequest } from '../../../shared/contracts/survey.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, isDenied, orError } from '../../../shared/etcd/client.ts';
import { toHexId } from '../../../shared/etcd/ids.ts';
import { alarmRaised, importNeedsLogin, memberUnhealthy } from '../../../shared/reasons/import-survey.ts';
import { describeFlaw } from '../../../shared/reasons/login.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { ClientPorts, strangerError } from '../etcd/client-port.ts';
import type { Call } from '../etcd/connection.ts';
import { isSecure } from '../etcd/https.ts';
import { Logins } from '../etcd/logins.ts';
import { toStatus } from '../etcd/messages.ts';
import { parseMemberList } from '../etcd/peer-port.ts';
import type { CertificateAndKey } from './inherited-tls.ts';

export interface MemberListing {
  clusterId: string;
  members: ListedEtcd[];
}

/**
 * Reads the member list from the first of these peer URLs that gives one. It needs no quorum and no login. The port's
 * certificate is not verified: the process behind it is known, and the URLs that it is valid for are not known yet.
 */
export async function fetchMembers(
  urls: string[],
  pair: CertificateAndKey | undefined,
): Promise<MemberListing | string> {
  const failures: string[] = [];
  for (const url of urls) {
    const options = {
      agent: false,
      signal: AbortSignal.timeout(TIMING.callTimeoutMs),
      rejectUnauthorized: false,
      ...pair,
    };
    try {
      const request = (isSecure(url) ? getSecure : getPlain)(`${url}/members`, options);
      const [response] = (await once(request.on('error', ignore), 'response')) as [IncomingMessage];
      const clusterId = EtcdId.safeParse(response.headers['x-etcd-cluster-id']).data;
      const members = await parseMemberList(response);
      if (clusterId && members) return { clusterId, members };
      failures.push(`${url} gives no member list`);
    } catch (error) {
      failures.push(`${url}: ${errorMessage(error)}`);
    }
  }
  return failures.join('; ');
}

/**
 * Checks that a member serves, has no alarm, and lets the agent administer it. `leads` is known only then. A learner can
 * show no more than that it knows a leader.
 */
export async function examine(
  member: Endpoint,
  isLearner: boolean,
  tls: SecureContext | undefined,
  { cluster, login }: SurveyRequest,
): Promise<{ leads: boolean; obstacle?: Reason }> {
  const { host } = member;
  const ports = new ClientPorts(
    () => tls,
    (url) => url,
  );
  const call = <T>(request: Call<T>, token?: string) =>
    orError(ports.call(member, request, TIMING.callTimeoutMs, { token }));
  const fail = (obstacle: Reason) => ({ leads: false, obstacle });
  try {
    // A listing of the roles goes through the raft log, so it takes a quorum, and with auth on it takes the role root.
    const roles = isLearner ? undefined : await call(({ auth }, options) => auth.roleList(options));
    let token: string | undefined;
    if (isDenied(roles)) {
      const outcome = login && (await orError(new Logins(ports).authenticate(member, login)));
      if (!login || !outcome) return fail(importNeedsLogin(host));
      if (outcome instanceof EtcdError) return fail(memberUnhealthy(host, outcome.message));
      if (outcome.verdict === 'wrong' || outcome.verdict === 'not-root')
        return fail({
          ...importNeedsLogin(host),
          code: 'login-refused',
          message: describeFlaw(cluster, login.user, outcome.verdict),
        });
      token = outcome.token;
    }
    const answer = await call((client, options) => client.status(options), token);
    if (isLearner && isDenied(answer)) return { leads: false };
    if (answer instanceof EtcdError) return fail(memberUnhealthy(host, answer.message));
    if (toHexId(answer.header?.member_id ?? '0') !== member.id)
      return fail(memberUnhealthy(host, strangerError(member).message));
    const { alarms, leader } = toStatus(answer);
    if (alarms.length > 0) return fail(alarmRaised(alarms.map(({ kind }) => kind)));
    if (leader === undefined) return fail(memberUnhealthy(host, 'it knows no leader'));
    if (roles instanceof EtcdError && !isDenied(roles))
      return fail(memberUnhealthy(host, `it reaches no quorum (${roles.message})`));
    return { leads: leader === member.id };
  } finally {
    ports.close();
  }
}
