import * as z from 'zod';
import { Count, StoredName } from './names.ts';

/** How a member runs on its host: everything needed to start it there without the agent. */
export const Installation = z.object({
  binary: z.string(),
  version: z.string(),
  dataDir: z.string(),
  /** In an imported cluster: the folders with its data or its certificates, to which `dataDir` links. */
  linkedFolders: z.array(z.string()).optional(),
  /** etcd's arguments, each as `--flag=value`. */
  args: z.array(z.string()),
  /** The Go runtime's environment variables that are set for etcd. */
  env: z.record(z.string(), z.string()).optional(),
  user: z.string(),
  pid: Count.optional(),
});
export type Installation = z.infer<typeof Installation>;

/** A CA with its private key, in PEM. The certificate of a supplied CA is followed by those of its issuers. */
const Authority = z.object({ certificate: z.string(), key: z.string() });

/** Everything needed to run a cluster without Quorate. */
export const Handover = z.object({
  members: z.array(
    Installation.extend({
      host: StoredName /** The names that an imported member's certificates must keep. */,
      names: z.array(z.string()).optional(),
    }),
  ),
  /** Absent with `--tls off`. */
  authorities: z
    .object({
      peer: Authority,
      client: Authority,
      /** All the CAs whose certificates the client port accepts, in PEM. */
      clientTrust: z.string().optional(),
      /** All the CAs whose certificates the peer port accepts, in PEM. */
      peerTrust: z.string().optional(),
      /** The revoked certificates, as a list in base64 DER. */
      revocationList: z.string().optional(),
    })
    .optional(),
});
export type Handover = z.infer<typeof Handover>;
