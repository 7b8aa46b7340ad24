import { userInfo } from 'node:os';

/** Returns the name of the agent's user, or its uid if it has no name, as in many containers. */
export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return `${process.geteuid?.()}`;
  }
}
