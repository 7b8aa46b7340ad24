import type { RotationPhase } from '../../../shared/contracts/pki.ts';
import type { CaView } from '../../../shared/contracts/views.ts';
import { count } from '../../../shared/runtime/words.ts';

const PHASES: Record<RotationPhase, string> = {
  trust: 'the members are learning to trust the new CAs',
  applications: 'applications get certificates from the new CA when they renew',
  members: 'the members are getting certificates from the new CAs',
  drop: 'the members are dropping the old CAs',
};

export const caLine = ({ supplied, expiresAt, rotation, revoked }: CaView): string =>
  [
    `CA: ${supplied ? 'your own' : "Quorate's"}, ${expiresAt ? `valid until ${expiresAt}` : 'with no expiry'}.`,
    ...(revoked > 0 ? [`It has ${count(revoked, 'revoked certificate')}.`] : []),
    ...(rotation ? [`A rotation is under way: ${PHASES[rotation] ?? rotation}.`] : []),
  ].join(' ');
