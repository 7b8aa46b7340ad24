import type { Order } from '../../../shared/domain/decide/certificate.ts';
import { Authority } from '../../../shared/pki/authority.ts';
import { keyIdOf } from '../../../shared/pki/keys.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { Lanes } from '../../../shared/runtime/lanes.ts';
import type { Signer } from '../../controller/signer.ts';

/** Signs with CAs whose keys are derived when first needed, and are never written anywhere. */
export function signerOf(secret: Secret): Signer {
  const authorities = new Map<string, Authority>();
  const lanes = new Lanes();

  async function authorityFor({ cluster, ca }: Pick<Order, 'cluster' | 'ca'>): Promise<Authority> {
    // The cluster's name is part of it because `adopt` takes the ids on a host's word.
    const purpose = ['etcd ca', cluster, ca.kind, ca.id];
    const authority =
      authorities.get(purpose.join()) ??
      (await Authority.from(secret.derive(...purpose), `${ca.kind} CA ${ca.id}`, cluster));
    authorities.set(purpose.join(), authority);
    return authority;
  }

  return {
    secret: secret.id,
    keyIdOf,
    // In turn for each cluster, so that its first founder starts while the others' certificates are being made.
    sign: ({ cluster, ca, ttlMs, ...subject }, now) =>
      lanes.run(cluster, async () => {
        const authority = await authorityFor({ cluster, ca });
        return { certificate: await authority.sign(subject, now, ttlMs), ca: authority.certificate };
      }),
  };
}
