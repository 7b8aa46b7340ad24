import type { ClusterEvent } from '../../contracts/events.ts';
import { refOf } from '../state.ts';
import type { Rule } from './rule.ts';

/** Writes down when each member's certificates expire, so that it can be warned of even when the agent has gone silent. */
export const noteCertificates: Rule = ({ members }) =>
  members.flatMap((member): ClusterEvent[] => {
    const expiresAt = member.own?.certifiedUntil;
    if (expiresAt === undefined || expiresAt === member.certifiedUntil) return [];
    return [{ type: 'certificate.installed', ...refOf(member), expiresAt }];
  });
