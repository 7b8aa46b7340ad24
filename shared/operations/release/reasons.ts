import type { Reason } from '../../contracts/errors.ts';

export const stillChanging = (cluster: string): Reason => ({
  code: 'still-changing',
  message: `${cluster} is in the middle of a change, or its membership has drifted`,
  hint: `"quorate status ${cluster}" says which. Release it once it is settled.`,
});
