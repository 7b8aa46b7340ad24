import type { Command } from 'commander';
import { ROOT_USER } from '../../../shared/contracts/certificates.ts';
import { UsageError } from '../../../shared/contracts/errors.ts';
import { UserName } from '../../../shared/contracts/login.ts';
import { parseValue, quote } from '../../../shared/contracts/parse.ts';
import { changeCluster } from '../change.ts';
import { type ChangeFlags, changeCommand, path } from '../flags.ts';
import { readPassword } from '../password.ts';

const set = (parent: Command) =>
  changeCommand(parent, 'set <cluster>')
    .description("give Quorate a login for a cluster that has etcd's auth on and TLS off, or replace it")
    .option('--user <name>', 'an etcd user with the root role', ROOT_USER)
    .requiredOption('--password-file <file>', "that user's password on one line, or - for stdin", path)
    .action(async (cluster: string, flags: ChangeFlags & { user: string; passwordFile: string }) => {
      // The name is parsed here because Commander's error would repeat it, and it may be "user:password".
      const user = parseValue(UserName, flags.user, '--user');
      if (!user.ok) throw new UsageError(user.error.message, 'The password goes into --password-file.');
      const password = await readPassword(flags.passwordFile);
      const outcome = `Quorate logs in to ${cluster.toLowerCase()} as ${quote(user.value)} whenever etcd asks for a user.`;
      await changeCluster(flags, cluster, 'login-set', { user: user.value, password }, { outcome });
    });

const remove = (parent: Command) =>
  changeCommand(parent, 'remove <cluster>')
    .description("have Quorate and its agents forget a cluster's login; the user stays in etcd")
    .action((cluster: string, flags: ChangeFlags) => {
      const outcome = `Quorate has no login for ${cluster.toLowerCase()}.`;
      return changeCluster(flags, cluster, 'login-remove', {}, { outcome });
    });

export function login(program: Command): void {
  const parent = program
    .command('login')
    .description("give Quorate a login to etcd's own auth, or remove it");
  for (const define of [set, remove]) define(parent);
}
