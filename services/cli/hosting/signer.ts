import type { Order } from '../../../shared/domain/decide/certificate.ts';
import { Authority } from '../../../shared/pki/authority.ts';
import { keyIdOf } from '../../../shared/pki/keys.ts';
import { decryptLogin, encryptLogin } from '../../../shared/pki/login.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import type { Signer } from '../../controller/signer.ts';

/** Signs with CAs whose keys are derived when first needed, and which the server never writes anywhere. */
export function signerOf(secret: Secret): Signer {
  const authorities = new Map<string, Authority>();

  function authorityOf(cluster: string, ca: Order['ca']): Authority {
    // The cluster's name is part of it because `adopt` takes the ids on a host's word.
    const purpose = ['etcd ca', cluster, ca.kind, ca.id];
    const authority =
      authorities.get(purpose.join()) ??
      new Authority(secret.derive(...purpose), `${ca.kind} CA ${ca.id}`, cluster);
    authorities.set(purpose.join(), authority);
    return authority;
  }

  return {
    secret: secret.id,
    keyIdOf,
    async sign({ cluster, ca, ttlMs, ...subject }, now) {
      const authority = authorityOf(cluster, ca);
      return { certificate: authority.sign(subject, now, ttlMs), ca: authority.certificate };
    },
    reveal: (cluster, ca) => authorityOf(cluster, ca).export(),
    encryptLogin: (cluster, login) => encryptLogin(secret, cluster, login),
    decryptLogin: (cluster, login) => decryptLogin(secret, cluster, login),
  };
}
