import { userInfo } from 'node:os';

/** The agent's user: its name, or its number where it has none, as in many containers. */
export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return `${process.geteuid?.()}`;
  }
}
