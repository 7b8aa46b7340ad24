import type { Reason } from '../../contracts/errors.ts';

export const tooManyOrders = (cluster: string, orders: number): Reason => ({
  code: 'busy',
  message: `${orders} snapshots of ${cluster} are waiting to be taken already`,
  hint: `"quorate status ${cluster}" says what they wait for, and "quorate cancel ${cluster}" calls them off.`,
});
