import type { Command } from 'commander';
import { HttpAddress } from '../../shared/contracts/listen.ts';
import { parsedBy, path } from './flags.ts';

/** Adds the flags of a command that runs a projector. */
export const withHttpOptions = (command: Command): Command =>
  command
    .option(
      '--http <address|off>',
      'where to serve the dashboard, the HTTP API and metrics (default: 127.0.0.1:8379, or a free port if that is busy)',
      parsedBy(HttpAddress),
    )
    .option(
      '--http-token-file <file>',
      'holds the token that HTTP readers must show; any address but loopback needs one (default: the token in QUORATE_HTTP_TOKEN)',
      path,
    );
