import { isAlive } from '../../../shared/apply/diff.ts';
import { formatSpecFile, toSpec } from '../../../shared/apply/spec.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { print, printJson } from '../../../shared/terminal/print.ts';

export function printSpec(result: ClusterView | ClusterView[], json: boolean | undefined): void {
  if (!Array.isArray(result) && !isAlive(result)) {
    throw new QuorateError({
      code: 'unknown-cluster',
      message: `${result.name} has been destroyed or released, so no file describes it`,
      hint: `For the file that it had before, give --at an earlier number from "quorate events ${result.name}".`,
    });
  }
  const views = [result].flat().filter(isAlive);
  if (json) printJson(Array.isArray(result) ? { clusters: views.map(toSpec) } : toSpec(result));
  else print(formatSpecFile(views).trimEnd());
}
