import type { Handover } from '../../../shared/contracts/handover.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { list } from '../../../shared/runtime/words.ts';
import { escapeControls, shellQuote } from '../../../shared/terminal/print.ts';
import { CONFIG_FILE, installFolder, SWITCH_FILE, systemdUnitName } from './service.ts';

/** Returns when the first of the certificates that the agents left behind expires. */
const findEarliestExpiry = ({ members }: ClusterView): string | undefined =>
  members.flatMap(({ certificateExpiresAt }) => certificateExpiresAt ?? []).sort()[0];

function renderHealthCheck({ tls, ca, members }: ClusterView): string {
  const endpoints = shellQuote(members.map(({ clientUrl }) => clientUrl).join(','));
  const secured = ca
    ? ' --cacert admin/ca.crt --cert admin/root.crt --key admin/root.key'
    : ' --cacert YOUR_CA --cert YOUR_CERT --key YOUR_KEY';
  const files = tls === 'off' ? '' : secured;
  return `etcdctl --endpoints ${endpoints}${files} endpoint health`;
}

const renderCertificates = (view: ClusterView, expiresAt: string): string => `
## Certificates

**Nothing renews them any more.**

| Certificates | Expire |
|---|---|
| Those that members use until they are switched | ${findEarliestExpiry(view) ?? 'not known'} |
| Those in \`members/\` and \`admin/\` | ${expiresAt} |
${view.certificates
  .filter(({ transient }) => !transient)
  .map((it) => `| The application ${it.name} | ${it.expiresAt} |\n`)
  .join('')}| The CAs | never |

\`ca/\` holds the keys of both CAs. Whoever has them has the cluster: keep them off the hosts.

To renew a certificate, sign it again with OpenSSL 3. \`peer.crt\` takes the peer CA, and all others the client CA.
etcd takes up a new file in \`${installFolder(view.name)}\` with no restart.

\`\`\`sh
member=members/${view.members[0]?.host}
openssl x509 -x509toreq -copy_extensions copy -in $member/server.crt -key $member/member.key |
  openssl x509 -req -copy_extensions copy -CA ca/client-ca.crt -CAkey ca/client-ca.key -days 365 -out server.crt
\`\`\`

To issue one to an application:

\`\`\`sh
openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout app.key -subj /CN=app \\
  -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth \\
  -CA ca/client-ca.crt -CAkey ca/client-ca.key -days 365 -out app.crt
\`\`\`
`;

function renderLinks(members: Handover['members']): string {
  const lines = members.flatMap(({ host, linkedFolders }) =>
    linkedFolders ? escapeControls(`- ${host}: ${linkedFolders.join(', ')}`) : [],
  );
  return lines.length > 0
    ? `\nThis cluster was imported, so those data folders link to the following ones. **Keep these too.** They hold the data\nitself, or certificates that you have to renew there.\n\n${lines.join('\n')}\n`
    : '';
}

/** Renders the instructions for a reader who has neither Quorate nor its manual. */
export function renderReadme(
  view: ClusterView,
  { members }: Handover,
  expiresAt: string | undefined,
): string {
  const { name } = view;
  const witnesses = view.members.filter(({ witness }) => witness).map(({ host }) => host);
  const rows = members.map(
    ({ host, version, user, dataDir }) =>
      `| ${[host, version, user, dataDir].map(escapeControls).join(' | ')} |`,
  );
  return `# The etcd cluster ${name}, without Quorate

Once \`quorate release\` has finished, the members still run as its agents started them, but **nothing restarts one
after a crash or a reboot until you switch it to systemd.** Do that soon.
Clients keep their endpoints and their certificates.

| Host | etcd | User | Data |
|---|---|---|---|
${rows.join('\n')}

## Switching

For one host at a time, with the leader last${view.leader ? ` (it was ${view.leader})` : ''}:

1. In this folder, check that every member is healthy:

   \`\`\`sh
   ${renderHealthCheck(view)}
   \`\`\`

2. Copy \`members/HOST\` to the host, and there run \`sh ${SWITCH_FILE}\` as root. It installs \`${CONFIG_FILE}\`, any keys and a
   copy of etcd in \`${installFolder(name)}\`, stops the member, and starts it as \`${systemdUnitName(name)}\`. It returns once the member
   has rejoined.

${members.length < 3 ? 'With fewer than three members, writes stop while one restarts.' : 'The others take writes meanwhile.'}

After that, a host needs only the user and the data folder above, and Quorate can be removed from it.
**The data may lie inside the agent's folder: do not delete it with the rest.**
${renderLinks(members)}${witnesses.length > 0 ? `\nNothing keeps leadership off ${list(witnesses)} any more: etcd has no witnesses.\n` : ''}${expiresAt ? renderCertificates(view, expiresAt) : ''}`;
}
