import manifest from '../../package.json' with { type: 'json' };
import { ALL_CAPABILITIES } from '../../shared/contracts/capabilities.ts';
import type { Report } from '../../shared/contracts/report.ts';

/** The versions and capabilities that the agent includes in every report. */
export const THIS_AGENT = {
  agentVersion: manifest.version,
  nodeVersion: process.versions.node,
  capabilities: ALL_CAPABILITIES,
} satisfies Partial<Report>;
