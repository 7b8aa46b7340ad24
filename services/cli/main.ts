import { z } from 'zod';
import { isCommand, withCommandFirst } from './program.ts';

/** Compiling a schema pays only where it goes on to parse thousands of values. */
const BULK_READERS = ['dev', 'server', 'backup', 'events'];

const args = withCommandFirst(process.argv.slice(2));
const named = args.find(isCommand) ?? '';

// A schema reads this as it is made, so the rest is loaded afterwards.
z.config({ jitless: !BULK_READERS.includes(named) });
void import('./run.ts').then(({ run }) => run(named, args));
