import { resolve } from 'node:path';
import { Argument, type Command, InvalidArgumentError } from 'commander';
import { installRelease } from '../../../shared/binaries/install.ts';
import type { Server } from '../../../shared/binaries/programs.ts';
import { RELEASES } from '../../../shared/binaries/release.ts';
import { describe } from '../../../shared/binaries/source.ts';
import { whyUnsupported } from '../../../shared/binaries/support.ts';
import { readVersion } from '../../../shared/binaries/version.ts';
import { UsageError } from '../../../shared/contracts/errors.ts';
import { findVersion } from '../../../shared/etcd/version.ts';
import { escapeControls, print, printJson, printToStderr } from '../../../shared/terminal/print.ts';
import { EXIT } from '../exit.ts';
import { path } from '../flags.ts';

const serverArgument = () => new Argument('<program>').choices(Object.keys(RELEASES));

function parseReleaseVersion(text: string): string {
  const version = /^v?(\d+\.\d+\.\d+)$/.exec(text)?.[1];
  if (!version) throw new InvalidArgumentError(`Give a whole version, such as ${RELEASES.etcd.version}.`);
  return version;
}

async function resolveProgramVersion(server: Server, subject: string): Promise<string> {
  if (subject.includes('/')) {
    return readVersion(server, subject).catch((error: unknown) => {
      throw new UsageError(`${subject} is no ${server}: ${describe(error)}`);
    });
  }
  const version = findVersion(subject);
  if (!version) throw new UsageError(`${subject} is neither a version nor a path with a slash in it`);
  return version;
}

export function programs(program: Command): void {
  const parent = program.command('programs').description('check or fetch a release of etcd or nats-server');
  parent
    .command('check')
    .description('say whether a release is maintained and has no known fault; exits 1 if not')
    .addArgument(serverArgument())
    .argument('<version|path>', 'a version, or the path of a program to ask for its own')
    .option('--json', 'print the result as JSON')
    .action(async (server: Server, subject: string, { json }: { json?: boolean }) => {
      const version = await resolveProgramVersion(server, subject);
      const why = whyUnsupported(server, version, Date.now());
      const summary = `${server} ${version} ${why ?? 'is supported'}`;
      process.exitCode = why ? EXIT.failed : EXIT.done;
      if (json) printJson({ ok: !why, version, summary });
      else print(summary);
    });
  parent
    .command('fetch')
    .description("download one of the makers' releases, check it against its checksum, and print its path")
    .addArgument(serverArgument())
    .option(
      '--release <version>',
      'which one (default: the one that Quorate recommends)',
      parseReleaseVersion,
    )
    .option('--to <folder>', 'where each release gets a folder of its own', path, '/usr/local/lib/quorate')
    .option('--json', 'print the result as JSON')
    .action(async (server: Server, flags: { release?: string; to: string; json?: boolean }) => {
      const version = flags.release ?? RELEASES[server].version;
      const why = whyUnsupported(server, version, Date.now());
      if (why) printToStderr(`warning: ${server} ${version} ${why}`);
      const options = { env: process.env, onProgress: (line: string) => printToStderr(escapeControls(line)) };
      const file = await installRelease(server, version, resolve(flags.to), options);
      if (flags.json) printJson({ ok: true, version, path: file });
      else print(file);
    });
}
