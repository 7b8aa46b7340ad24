import * as z from 'zod';
import { PortRange } from './address.ts';
import { Reason } from './errors.ts';

/** Asks a host's agent to run its host checks. */
export const CheckUpRequest = z.object({
  /** If several agents claim the host's name, only the one that matches this answers. */
  of: z.object({ address: z.string(), ports: PortRange }).optional(),
});
export type CheckUpRequest = z.infer<typeof CheckUpRequest>;

export const CheckUp = z.object({ ok: z.literal(true), problems: z.array(Reason) });
export type CheckUp = z.infer<typeof CheckUp>;

/** What `doctor` found about one part of the control plane, one host or one cluster. */
export const Finding = z.object({
  area: z.enum(['control-plane', 'host', 'cluster']),
  name: z.string(),
  summary: z.string(),
  /** Any of these makes `doctor` exit 1. */
  problems: z.array(Reason),
  /** These are worth knowing, but are not faults. */
  notes: z.array(Reason),
});
export type Finding = z.infer<typeof Finding>;
