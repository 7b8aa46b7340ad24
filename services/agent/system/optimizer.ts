import { setFlagsFromString } from 'node:v8';

/** How many want V8's optimizing compiler. The first is the process itself, until it says otherwise. */
let wishes = 1;

/** An agent mostly waits. Within minutes that compiler would add 15 MiB to it, and save next to no time. */
export function stopOptimizing(): void {
  if (--wishes === 0) setFlagsFromString('--no-opt');
}

/** For a loop over every byte of a large file, which is a dozen times as slow without. Stop it again afterwards. */
export function startOptimizing(): void {
  if (wishes++ === 0) setFlagsFromString('--opt');
}
