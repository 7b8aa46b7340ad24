import type { Reason } from '../../contracts/errors.ts';

export const staysPaused = (cluster: string): Reason => ({
  code: 'paused',
  message: `${cluster} was paused, and stays so`,
  hint: `To go on: quorate resume ${cluster}`,
});

export const supersededByAdoption = (cluster: string): Reason => ({
  code: 'superseded',
  message: `${cluster} was adopted from its hosts, which do not know how far this operation had got`,
  hint: `"quorate status ${cluster}" shows where it stands. Run the command again if need be.`,
});
