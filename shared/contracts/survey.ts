// What an agent finds of an etcd that it did not start, and the plan of an import that is made from that.

import * as z from 'zod';
import { Reason } from './errors.ts';
import { ClientAuth, HostSetup } from './import.ts';
import { Login } from './login.ts';
import { EtcdId, StoredName, Timestamp } from './names.ts';
import { Settings } from './settings.ts';

export const SurveyRequest = z.object({
  cluster: StoredName,
  purpose: z.enum(['read', 'take-over']),
  /** The CA that is to sign for the client ports, with its issuers, and a short-lived certificate from it. In PEM. */
  ca: z.object({ chain: z.string(), certificate: z.string(), key: z.string() }).optional(),
  /** More CAs with which the members may be verified, in PEM. */
  trustCa: z.string().optional(),
  /** If this is known, the login and the certificate are tried on no other etcd cluster. */
  clusterId: EtcdId.optional(),
  login: Login.optional(),
  /** The flags that the operator has agreed to lose. */
  unset: z.array(z.string()),
});
export type SurveyRequest = z.infer<typeof SurveyRequest>;

const CertificateFile = z.object({
  path: z.string(),
  subject: z.string(),
  issuer: z.string(),
  expiresAt: Timestamp,
});

/** The public part of a member's TLS files. Each list of CAs has one PEM text for each. */
export const FoundTls = z.object({
  /** The CAs that its client port accepts, apart from the one in the request, and those that its peer port accepts. */
  clientTrust: z.array(z.string()),
  peerTrust: z.array(z.string()),
  /** The CAs of its own certificates or, if they are not known, those certificates. */
  serverTrust: z.array(z.string()),
  certificates: z.array(CertificateFile),
  /** Why Quorate cannot issue from the CA in the request. */
  obstacles: z.array(Reason),
});
export type FoundTls = z.infer<typeof FoundTls>;

export const ListedEtcd = z.object({
  id: EtcdId,
  name: z.string(),
  peerUrls: z.array(z.string()),
  clientUrls: z.array(z.string()),
  learner: z.boolean(),
});
export type ListedEtcd = z.infer<typeof ListedEtcd>;

export const FoundEtcd = z.object({
  clusterId: EtcdId,
  memberId: EtcdId,
  /** Its own copy of the cluster's member list. */
  members: z.array(ListedEtcd),
  leads: z.boolean(),
  setup: HostSetup,
  clientAuth: ClientAuth,
  tls: FoundTls,
  /** The revocation lists that it reads and that Quorate wrote before a release, in base64 DER. */
  revocationLists: z.array(z.base64()).optional(),
  /** What keeps it from being observed, and what keeps it only from being taken over. */
  obstacles: z.array(Reason),
  takeoverObstacles: z.array(Reason),
  warnings: z.array(Reason),
});
export type FoundEtcd = z.infer<typeof FoundEtcd>;

export const HostSurveyAnswer = z.object({
  found: z.array(FoundEtcd),
  /** Why other listeners on the agent's ports could not be read. */
  problems: z.array(Reason),
  /** The TLS files of the cluster's member, if the agent already runs it with those that it had. */
  takenTls: FoundTls.optional(),
});
export type HostSurveyAnswer = z.infer<typeof HostSurveyAnswer>;

/** What `import` has found. */
export const ImportPlan = z.object({
  clusterId: z.string().nullable(),
  members: z.array(
    HostSetup.pick({
      name: true,
      version: true,
      supervisor: true,
      dataDir: true,
      walDir: true,
      clientUrls: true,
      peerUrls: true,
      tlsChecks: true,
    }).extend({
      host: z.string(),
      id: z.string(),
      role: z.enum(['leader', 'voter', 'learner']),
      /** Quorate already runs it. */
      taken: z.boolean(),
      /** The settings that it keeps although not all members share them. */
      settings: Settings,
      certificates: z.array(CertificateFile),
    }),
  ),
  /** The settings that all members share, which become the cluster's. */
  settings: Settings,
  /** All that is in the way. The command is refused unless this is empty. */
  obstacles: z.array(Reason),
});
export type ImportPlan = z.infer<typeof ImportPlan>;
