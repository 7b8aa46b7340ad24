import type { Command } from 'commander';
import { BucketUrl, isBucketUrl } from '../../../shared/contracts/bucket.ts';
import { natsBinOption, parsedBy, path } from '../flags.ts';

const fileOrBucket = (text: string) => (isBucketUrl(text) ? parsedBy(BucketUrl)(text) : path(text));

// These flags ignore QUORATE_NATS and QUORATE_CREDENTIALS, which may point at the bus of another server.
const withBusOptions = (command: Command): Command =>
  command
    .option('--nats <url>', 'the NATS server that has the log, if the server runs none of its own')
    .option('--credentials <file>', 'how to get onto that NATS server')
    .option('--json', 'print the result as JSON');

export function backup(program: Command): void {
  const parent = program
    .command('backup')
    .description('save all that a server is to one file, or restore it');
  withBusOptions(
    parent
      .command('save')
      .description("save a running server's log, secret and grants; run it on that server's machine")
      .argument('<file>', 'an earlier backup there is replaced', path)
      .option('--dir <folder>', "the server's folder (default: that of the server on this machine)", path)
      .option('--secret-file <file>', "the server's secret (default: where the server read it)", path)
      .option('--passphrase-file <file>', 'encrypt the backup with the passphrase in this file', path),
  ).action(async (file, flags) => (await import('../../server/backup/save.ts')).saveBackup(file, flags));
  withBusOptions(
    parent
      .command('restore')
      .description(
        'fill an empty folder from a backup, for "quorate server" to start in; if interrupted, run it again',
      )
      .argument(
        '<file|s3://bucket/prefix>',
        'what "backup save" wrote, or the --snapshot-store of the lost server',
        fileOrBucket,
      )
      .requiredOption('--dir <folder>', "the new server's folder", path)
      .option('--secret-file <file>', 'where to put the secret (default: secret in --dir)', path)
      .option('--passphrase-file <file>', 'the passphrase of an encrypted backup', path)
      .option(
        '--key <file>',
        'the backup.key, or another key of age, that opens the backups in a bucket',
        path,
      )
      .addOption(natsBinOption()),
  ).action(async (file, flags) =>
    (await import('../../server/backup/restore.ts')).restoreBackup(file, flags),
  );
}
