import { Authority } from '../../../shared/pki/authority.ts';
import { keyIdOf } from '../../../shared/pki/keys.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import type { Signer } from '../../controller/signer.ts';

/** Signs with CAs whose keys are derived when first needed, and are never written anywhere. */
export function signerOf(secret: Secret): Signer {
  const authorities = new Map<string, Promise<Authority>>();
  return {
    secret: secret.id,
    keyIdOf,
    async sign({ cluster, ca, ttlMs, ...subject }, now) {
      // The cluster's name is part of it because `adopt` takes the ids on a host's word.
      const purpose = ['etcd ca', cluster, ca.kind, ca.id];
      const made =
        authorities.get(purpose.join()) ??
        Authority.from(secret.derive(...purpose), `${ca.kind} CA ${ca.id}`, cluster);
      authorities.set(purpose.join(), made);
      const authority = await made;
      return { certificate: await authority.sign(subject, now, ttlMs), ca: authority.certificate };
    },
  };
}
