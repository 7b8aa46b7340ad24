import { z } from 'zod';
import { Address, Port } from './address.ts';
import { HolderName, Issued, PublicKey, ROOT_USER, TtlMs, YEAR_MS } from './certificates.ts';
import { Reason, refuse } from './errors.ts';
import { Handover } from './handover.ts';
import { LIMITS } from './limits.ts';
import { Password, UserName } from './login.ts';
import { Count, EtcdId, Id, Name } from './names.ts';
import { type Parsed, parseBody, parseValue, quote } from './parse.ts';
import { EtcdVersion, SettingsInput } from './settings.ts';
import { ScheduleChange } from './snapshots.ts';

const HostList = z
  .array(z.unknown())
  .max(LIMITS.members, `a cluster has at most ${LIMITS.members} members`)
  .pipe(z.array(Name))
  .superRefine((hosts, context) => {
    const repeated = hosts.find((host, index) => hosts.indexOf(host) !== index);
    if (repeated !== undefined) context.addIssue(`${quote(repeated)} is named twice`);
  });
const Hosts = HostList.refine((hosts) => hosts.length > 0, 'name at least one host');

const common = {
  /** Idempotency key: a command that repeats one is answered as the first was. */
  id: z.string().min(1).max(128).optional(),
  /** Answer with the steps that would follow, and append nothing. */
  dryRun: z.boolean().default(false),
  /** Who is asking, for the record. */
  by: z.string().max(128).optional(),
};
const awaitHosts = z.boolean().default(false);
const joining = { hosts: Hosts, witnesses: HostList.default([]), awaitHosts };
const allowDowntime = z.boolean().default(false);
const confirm = z.string('expected the incarnation of the cluster, which its view shows').max(64);
/** Go on although some host's tools cannot raise the revision, so that clients may see it go back. */
const acceptRewind = z.boolean().default(false);

function witnessesAreHosts(body: { hosts: string[]; witnesses: string[] }, context: z.RefinementCtx): void {
  const stranger = body.witnesses.find((witness) => !body.hosts.includes(witness));
  if (stranger === undefined) return;
  context.addIssue({
    code: 'custom',
    path: ['witnesses'],
    message: `${quote(stranger)} is not one of the hosts`,
  });
}

/** The body of each command on a cluster, by verb. */
export const ClusterCommands = {
  form: z
    .strictObject({
      ...common,
      ...joining,
      tls: z.enum(['on', 'off']).default('on'),
      san: z.array(z.unknown()).max(LIMITS.sans).pipe(z.array(Address)).default([]),
      certTtlMs: TtlMs.optional(),
      set: SettingsInput.default({}),
      etcdVersion: EtcdVersion.optional(),
      metricsPort: Port.optional(),
      snapshots: ScheduleChange.optional(),
      /** The id of a snapshot that is stored under this cluster's name. */
      fromSnapshot: Id.optional(),
      acceptRewind,
    })
    .superRefine(witnessesAreHosts)
    .refine(({ tls, san, certTtlMs }) => tls === 'on' || (san.length === 0 && certTtlMs === undefined), {
      path: ['tls'],
      error: 'with "off" there are no certificates, so "san" and "certTtlMs" would do nothing',
    }),
  add: z.strictObject({ ...common, ...joining }).superRefine(witnessesAreHosts),
  remove: z.strictObject({ ...common, hosts: Hosts }),
  replace: z.strictObject({ ...common, old: Name, new: Name, awaitHosts }),
  members: z.strictObject({ ...common, ...joining }).superRefine(witnessesAreHosts),
  pause: z.strictObject(common),
  resume: z.strictObject(common),
  adopt: z.strictObject({ ...common, keep: EtcdId.optional() }),
  destroy: z.strictObject({ ...common, confirm }),
  restart: z.strictObject({
    ...common,
    set: SettingsInput.default({}),
    unset: z.array(z.string().max(80)).max(LIMITS.settings).default([]),
    /** 0 closes it. */
    metricsPort: z.int().min(0).max(65_535).optional(),
    allowDowntime,
  }),
  upgrade: z.strictObject({ ...common, to: EtcdVersion, allowDowntime }),
  downgrade: z.strictObject({ ...common, to: EtcdVersion, allowDowntime }),
  defrag: z.strictObject({ ...common, compact: z.boolean().default(false), allowDowntime }),
  'snapshot-save': z.strictObject(common),
  'snapshot-schedule': z.strictObject({ ...common, ...ScheduleChange.shape }),
  restore: z
    .strictObject({ ...common, confirm, snapshot: Id.optional(), hosts: Hosts.optional(), acceptRewind })
    // A dry run may come before the upload.
    .refine(({ snapshot, dryRun }) => dryRun || snapshot !== undefined, {
      path: ['snapshot'],
      error: 'expected the id of a stored snapshot',
    }),
  recover: z.strictObject({ ...common, confirm, from: Name.optional(), acceptRewind }),
  cancel: z.strictObject(common),
  export: z.strictObject(common),
  release: z.strictObject({
    ...common,
    /** The `seq` of the answer to `export`: it is refused if the cluster has been changed since. */
    exportSeq: Count.optional(),
  }),
  'cert-issue': z.strictObject({
    ...common,
    name: HolderName,
    publicKey: PublicKey,
    ttlMs: TtlMs.default(YEAR_MS),
    /** Whether `name` is also its common name, and so the etcd user that it acts as. */
    cn: z.boolean().default(true),
    transient: z.boolean().default(false),
  }),
  'cert-forget': z.strictObject({ ...common, name: HolderName, key: Id.optional() }),
  'login-set': z.strictObject({ ...common, user: UserName.default(ROOT_USER), password: Password }),
  'login-remove': z.strictObject(common),
};

/** The body of each command on a host, by verb. */
export const HostCommands = {
  drain: z.strictObject({ ...common, allowDowntime }),
  undrain: z.strictObject(common),
  forget: z.strictObject(common),
};

type Bodies = Record<string, z.ZodType>;
type CommandOf<B extends Bodies> = {
  [V in keyof B]: { verb: V; target: string; body: z.output<B[V]> };
}[keyof B];

export type ClusterVerb = keyof typeof ClusterCommands;
export type HostVerb = keyof typeof HostCommands;
export type ClusterCommand = CommandOf<typeof ClusterCommands>;
/** These open no operation: they are done when they are answered. */
export type CertificateCommand = Extract<ClusterCommand, { verb: `cert-${string}` }>;
export type LoginCommand = Extract<ClusterCommand, { verb: `login-${string}` }>;
export type ChangeCommand = Exclude<ClusterCommand, CertificateCommand | LoginCommand | { verb: 'export' }>;
export type HostCommand = CommandOf<typeof HostCommands>;
export type Body<V extends ClusterVerb> = z.output<(typeof ClusterCommands)[V]>;

function parseCommand<B extends Bodies>(bodies: B, kind: string, subject: string, text: string) {
  const tokens = subject.split('.').slice(2);
  // All but the verb is taken for the name, so that a dot in a name is reported as one.
  const verb = tokens.length > 1 ? (tokens.pop() ?? '') : '';
  const target = parseValue(Name, tokens.join('.'), kind);
  if (!target.ok) return target;
  const schema = Object.hasOwn(bodies, verb) ? bodies[verb] : undefined;
  if (!schema) {
    return refuse({
      code: 'unknown-verb',
      message: `verb: ${quote(verb)} is not a command on a ${kind}`,
      hint: `End the subject with one of: ${Object.keys(bodies).join(', ')}.`,
    });
  }
  const body = parseBody(schema, text);
  if (!body.ok) return body;
  return { ok: true as const, value: { verb, target: target.value, body: body.value } as CommandOf<B> };
}

export const parseClusterCommand = (subject: string, body: string): Parsed<ClusterCommand> =>
  parseCommand(ClusterCommands, 'cluster', subject, body);

export const parseHostCommand = (subject: string, body: string): Parsed<HostCommand> =>
  parseCommand(HostCommands, 'host', subject, body);

/** One step of a dry run, with the cluster as that step leaves it. */
export const PlannedStep = z.object({
  cluster: z.string(),
  kind: z.string(),
  host: z.string().optional(),
  description: z.string(),
  voters: Count,
  failureTolerance: Count,
  /** Where the members that this step starts will listen, for those whose ports are chosen already. */
  ports: z.array(z.object({ host: z.string(), address: z.string(), client: Count, peer: Count })).optional(),
});
export type PlannedStep = z.infer<typeof PlannedStep>;

/** The answer to a command that was not refused. */
export const Accepted = z.object({
  ok: z.literal(true),
  /** Whether anything was appended to the log. */
  changed: z.boolean(),
  /** The operation that does, or did, what was asked. A dry run has none. */
  operation: Id.optional(),
  seq: Count,
  /** What was asked holds already, so there is nothing to wait for. */
  done: z.boolean(),
  warnings: z.array(Reason),
  /** Of a dry run. */
  steps: z.array(PlannedStep).optional(),
  /** Of `cert-issue`. */
  issued: Issued.optional(),
  /** Of `export`. */
  handover: Handover.optional(),
});
export type Accepted = z.infer<typeof Accepted>;
