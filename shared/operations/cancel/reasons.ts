import type { Reason } from '../../contracts/errors.ts';
import { list } from '../../runtime/words.ts';

export const cannotCancel = (cluster: string, openKinds: string[]): Reason => ({
  code: 'cannot-cancel',
  message: `what is open in ${cluster} cannot be called off: ${list(openKinds)}`,
  hint: 'Such a change is undone by its opposite: "quorate remove" calls off a join, "quorate add" a removal, and "quorate undrain" a drain.',
});

export const operationCancelled = (cluster: string): Reason => ({
  code: 'cancelled',
  message: 'this operation was cancelled',
  hint: `"quorate events ${cluster}" shows by whom, and "quorate status ${cluster}" where it has left the cluster.`,
});
