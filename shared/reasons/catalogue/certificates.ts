export const CERTIFICATES_REASONS = {
  title: 'Revocation and CAs',
  intro:
    '[Revocation and CAs](certificates.md) explains these, and [the security guide](security.md#procedures) has the procedures.',
  codes: {
    'ca-unusable': 'The files of a CA cannot be used. The message says why.',
    'ca-supplied': 'The cluster has a CA that you supplied, and the rotation names no CA to follow it.',
    'root-ca-missing': 'The supplied CA is an intermediate one, and some clients will need its root.',
    'ca-expiring':
      'A CA expires soon. Quorate cannot replace one that you supplied, or its rotation is held up.',
    'ca-expired': 'A CA has expired, or is too close to that to sign.',
    'rotation-running': 'A CA rotation or the switch to TLS is under way, and there is one at a time.',
    'application-pending': 'A CA rotation waits for applications to renew their certificates.',
    'transient-certificates-end':
      'A CA rotation does not wait for certificates from `env` and `etcdOptions`.',
    'clients-need-certificates': 'The switch to TLS will lock out the clients that have no certificate.',
    'restart-pending':
      'A member has to be restarted to end its connections or to read new CAs, and the cluster cannot spare it yet.',
    'revocation-pending':
      "A member's agent is silent, so that member may not know of a revocation or a new CA yet.",
    'revocation-owed': "A revoked caller's certificates are about to be revoked.",
    'revocation-unchecked': "A member does not read Quorate's revocation list.",
    'revocation-list-full':
      'The cluster has 1,000 revoked certificates that have not expired. Rotate its CA.',
    'key-revoked': 'A certificate for this key has been revoked. Make a new key.',
    'peer-certificate-kept':
      "A member's peer certificate is not revoked yet, since the quorum needs that member.",
    'access-revoked':
      'Quorate has revoked certificates by itself, because the access of their holder was revoked.',
    'certificate-unlisted':
      'Some certificates cannot be revoked by name, since the log lacks their serial numbers. A CA rotation ends them.',
    'certificate-left-behind':
      'A caller whose access was revoked got this certificate, and may have its key.',
    'ca-keys-exposed':
      'A caller whose access was revoked has downloaded or supplied CA keys that are still trusted.',
    'trust-left-behind':
      'A caller whose access was revoked chose the CAs of `--trust-ca`, and may have their keys.',
    'snapshot-downloaded':
      'A caller whose access was revoked has downloaded a snapshot. Only `access revoke` shows this.',
    'host-revoked': 'A host whose access was revoked still has a member.',
    'secret-rotation-waiting':
      'A rotation of the secret waits for a server, a host, an app or a cluster, which the message names.',
    'old-secret-opens': 'A supplied CA or a login was also stored under the secret that has been replaced.',
    'secret-rotation-unrecorded':
      'A backup was restored during a rotation of the secret. Finish that with `secret rotate --force`.',
    'secret-not-rotatable':
      'The secret cannot be rotated from here: Quorate does not configure this bus, or cannot write the file.',
    'credentials-replaced': 'The secret has been rotated, and these names need their new credentials files.',
  },
} as const;
