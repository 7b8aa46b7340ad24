import type { SimHost } from '../fakes/host.ts';
import { parseCas } from '../fakes/signer.ts';
import type { Damage } from '../faults.ts';
import type { Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { findRunningEtcds, onLog, readDecisions } from './truth.ts';

/**
 * Checks that a change of CAs or of TLS locks nobody out, and that a revocation has taken effect when it is reported as
 * done. It goes by the files that each etcd was started with, and by those that it reads for each connection.
 */
export function judgeTrust(world: World, operator: Operator, damage: Damage) {
  /** The clusters in which an operator has chosen to leave members or applications behind. */
  const forced = new Set<string>();
  /** What each cluster's application has stored. */
  const applications = new Map<string, { ca: string; serial: string; expiresAt: string; trust: string[] }>();
  const revoked = new Map<string, string[]>();
  const incarnations = new Map<string, string>();
  const filesOf = ({ assignment }) => world.hosts.get(assignment.host).certificates.get(assignment.member);
  const leaving = new Set<string>();
  const listedEtcds = (cluster: string) =>
    findRunningEtcds(world, incarnations.get(cluster)).filter(
      ({ node, assignment }) => node?.group.entryOf(node.id) && !leaving.has(assignment.member),
    );

  onLog(world, ({ cluster, incarnation, events = [] }) => {
    if (events.length > 0) incarnations.set(cluster, incarnation);
    for (const event of events) {
      if (event.force) forced.add(cluster);
      if (event.type === 'cluster.restored') incarnations.set(cluster, event.incarnation);
      if (event.type === 'membership.unwanted') leaving.add(event.member);
      if (event.type === 'certificate.revoked')
        revoked.set(cluster, [
          ...(revoked.get(cluster) ?? []),
          ...event.certificates.map(({ serial }) => serial),
        ]);
      if (['certificate.forgotten', 'cluster.requested', 'tls.switch-ended'].includes(event.type))
        applications.delete(cluster);
    }
  });

  function judge(host: SimHost, member: string) {
    const { cluster } = host.records.get(member)?.assignment ?? {};
    if (forced.has(cluster) || damage.logLostAt !== undefined || damage.hosts.size > 0) return;
    const etcds = listedEtcds(cluster).filter((etcd) => !etcd.stopping);
    const application = applications.get(cluster);
    const isValid = application && !revoked.get(cluster)?.includes(application.serial);
    for (const etcd of etcds.filter(({ handle }) => handle.tls)) {
      const { peer, server } = filesOf(etcd)?.certificates ?? {};
      if (!peer) continue;
      const name = etcd.assignment.host;
      const stranger = etcds.find((other) => !other.startedWith?.trust.peer.includes(peer.ca));
      // An imported member presents the peer certificate that it had, until all the others trust the new CA.
      const { pki } = world.hosts.get(name).records.get(etcd.assignment.member).assignment.spec;
      if (stranger && !pki?.inheritsPeerCertificates)
        world.violate('members trust each other', `${stranger.assignment.host} cannot verify ${name}`);
      const works =
        !isValid ||
        (etcd.startedWith.trust.client.includes(application.ca) && application.trust.includes(server.ca));
      if (!works && Date.parse(application.expiresAt) > world.processes.get('projector').wall().getTime())
        world.violate('an application that renews is never locked out', `${name} of ${cluster}`);
    }
  }

  world.watchers.push({
    installed: judge,
    serving: (host, { assignment }) => judge(host, assignment.member),
  });

  operator.watchers.push({
    sending({ target, verb }) {
      // An answer may be lost, and the log then counts on a certificate that the application does not have.
      if (verb === 'cert-issue') applications.delete(target);
    },
    accepted({ target, verb, body }, { issued }) {
      if (verb !== 'cert-issue' || !issued || body.name !== 'app') return;
      applications.set(target, { ...JSON.parse(issued.certificate), trust: parseCas(issued.ca) });
    },
    done({ target, verb }, { operation }, { notes }) {
      if (verb !== 'cert-revoke' || damage.logLostAt !== undefined || !operator.attentive) return;
      // An agent that the controller took for silent is named in the operation's notes instead.
      const isAwaited = (host: string) =>
        !notes.some((note) => note.host === host && note.code === 'revocation-pending') &&
        !damage.hosts.has(host);
      const decisions = readDecisions(world, target);
      const index = decisions.findIndex((decision) => decision.operation === operation);
      const [{ events = [] } = {}, ...later] = index < 0 ? [] : decisions.slice(index);
      // Once the switch to TLS is cancelled, no member asks for a certificate.
      const isCancel = ({ type, outcome }) => type === 'tls.switch-ended' && outcome === 'cancelled';
      if (later.some((decision) => decision.events?.some(isCancel))) return;
      const certificates = events.flatMap((event) => event.certificates ?? []);
      // The end of a rotation takes the old CA's certificates off the list, since no member trusts that CA any more.
      const accepts = (etcd, { serial, ca }) =>
        !filesOf(etcd)?.revoked.includes(serial) &&
        (!ca ||
          Object.values(etcd.startedWith?.trust ?? [ca])
            .flat()
            .includes(ca));
      const unaware = listedEtcds(target).find(
        (etcd) => isAwaited(etcd.assignment.host) && certificates.some((it) => accepts(etcd, it)),
      );
      if (unaware)
        world.violate('done means done', `${unaware.assignment.host} accepts a revoked certificate`);
    },
  });
}
