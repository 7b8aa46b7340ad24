import { AUTOPILOT_REASONS } from './autopilot.ts';
import { CERTIFICATES_REASONS } from './certificates.ts';
import { NOTES_REASONS, REFUSALS_REASONS } from './commands.ts';
import {
  ACCESS_REASONS,
  BACKUPS_REASONS,
  CONTROL_PLANE_REASONS,
  DOCTOR_REASONS,
  HTTP_REASONS,
  STARTING_REASONS,
} from './control-plane.ts';
import { IMPORT_REASONS } from './import.ts';
import {
  BLOCKED_MEMBERS_REASONS,
  MEMBERS_DOWN_REASONS,
  MEMBERS_IMPAIRED_REASONS,
  WAITS_FOR_A_PERSON_REASONS,
  WAITS_REASONS,
  WARNINGS_REASONS,
} from './members.ts';
import { RELEASING_REASONS, RESTORES_REASONS, ROLLOUTS_REASONS } from './operations.ts';
import { BUCKET_REASONS, CHANGES_REASONS, SNAPSHOTS_REASONS } from './snapshots.ts';

/** Every reason code with its meaning, in the sections of docs/reasons.md, which is generated from this. */
export const REASON_CATALOGUE = [
  REFUSALS_REASONS,
  WAITS_REASONS,
  WAITS_FOR_A_PERSON_REASONS,
  BLOCKED_MEMBERS_REASONS,
  MEMBERS_DOWN_REASONS,
  MEMBERS_IMPAIRED_REASONS,
  WARNINGS_REASONS,
  NOTES_REASONS,
  ROLLOUTS_REASONS,
  AUTOPILOT_REASONS,
  SNAPSHOTS_REASONS,
  BUCKET_REASONS,
  CHANGES_REASONS,
  RESTORES_REASONS,
  IMPORT_REASONS,
  RELEASING_REASONS,
  CERTIFICATES_REASONS,
  CONTROL_PLANE_REASONS,
  ACCESS_REASONS,
  HTTP_REASONS,
  BACKUPS_REASONS,
  STARTING_REASONS,
  DOCTOR_REASONS,
] as const;

type CodesOf<Section> = Section extends { codes: infer Codes } ? keyof Codes : never;

/** A code that this release gives. A reason with any other does not compile. */
export type ReasonCode = CodesOf<(typeof REASON_CATALOGUE)[number]>;
