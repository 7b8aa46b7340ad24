import { z } from 'zod';
import { PortRange } from './address.ts';
import { Reason } from './errors.ts';

/** Asks a host's agent to run its host checks now. */
export const CheckUpRequest = z.object({
  /** Where several agents claim the name, only the one that fits this answers. */
  of: z.object({ address: z.string(), ports: PortRange }).optional(),
});
export type CheckUpRequest = z.infer<typeof CheckUpRequest>;

export const CheckUp = z.object({ ok: z.literal(true), problems: z.array(Reason) });
export type CheckUp = z.infer<typeof CheckUp>;

/** What `doctor` found of one part of the control plane, one host or one cluster. */
export const Finding = z.object({
  area: z.enum(['control-plane', 'host', 'cluster']),
  name: z.string(),
  summary: z.string(),
  /** Any of these makes `doctor` exit 1. */
  problems: z.array(Reason),
  /** Worth knowing, and no fault. */
  notes: z.array(Reason),
});
export type Finding = z.infer<typeof Finding>;
