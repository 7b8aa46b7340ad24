export const AUTOPILOT_REASONS = {
  title: 'Zones and the autopilot',
  intro: 'See [Autopilot](autopilot.md).',
  codes: {
    'too-few-hosts': '`form --size` has found fewer hosts with room than it needs.',
    'zone-holds-quorum':
      'The loss of one zone would cost the quorum, although a host in another zone has room.',
    'member-gone':
      'A majority of the voters cannot reach the member, and no peer can. This is why it is replaced.',
    'no-spare': 'A member is gone, and no spare can take its place.',
    'fleet-brake': 'Several hosts have failed together, and that outage has had its share of the spares.',
    'replacements-limited':
      'The cluster has had so many automatic replacements that a person should look for the cause.',
    'autopilot-called-off': 'An automatic replacement has ended before etcd was touched.',
    'member-answers': 'A member that was about to be replaced has answered at the last moment, and stays.',
    'host-replaced': 'A cluster file names a host that a spare has replaced. `apply` keeps the spare.',
    'spare-failed': 'A spare could not join, so another is tried.',
    'out-of-space': 'etcd has raised a NOSPACE alarm. This is why the autopilot defragments.',
    'no-tolerance': 'A cluster of one or two members is not defragmented automatically.',
    'leader-slow-disk': "Leadership is moved because the leader's disk is slow.",
    'leader-link-broken':
      'Leadership is moved because the leader cannot reach a voter that another member reaches.',
    'autopilot-waits': 'The autopilot has cause to act, and waits until that is safe.',
    'autopilot-off': "The autopilot has cause to act, and the cluster's policy forbids it.",
    'autopilot-gave-up': 'An automatic act took too long, or gave way to a command.',
  },
};
