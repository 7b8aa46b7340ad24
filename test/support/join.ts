import type { Site } from './site.ts';

/** Starts an agent that has a token and no credentials. The operator's file stays in its environment. */
export function joinAs(site: Site, host: string, token: string, ...args: string[]) {
  const env = { QUORATE_NATS: '', QUORATE_CREDENTIALS: site.credentials('operator') };
  return site.launchAgent(host, { args: ['--join', token, ...args], env, joins: true });
}
