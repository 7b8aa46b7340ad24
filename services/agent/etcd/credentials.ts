import type { SecureContext, SecureContextOptions } from 'node:tls';

/** The TLS credentials that an agent presents to its member's cluster. */
export interface Credentials {
  peer: SecureContext;
  client: SecureContext;
  /** The certificate of the member's own client port, which carries its notices. */
  server: SecureContext;
  serverFiles: SecureContextOptions;
}
