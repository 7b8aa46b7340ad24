/**
 * What an agent of this release can do and one of release 0.1.0 cannot. Each text completes "the agent cannot …". Add
 * an entry whenever the controller starts to ask for something that an earlier agent would drop or misread.
 */
export const CAPABILITIES = {
  'compare-data': "compare the members' data or clear a CORRUPT alarm",
  'check-files': 'notice files that are deleted under a running member',
  'fence-old-members': 'keep the members of a replaced cluster from serving',
  'detect-copies': 'keep a copy of its machine from starting a member',
  'etcd-login': "log in to etcd's own auth with a password",
  'match-restore-tools': 'make sure that etcd 3.6 or later starts on what it restores',
  'change-minor-version': 'make sure that etcd is ready for another minor version',
  'go-variables': 'start etcd with GOGC, GOMEMLIMIT or GOMAXPROCS',
  'move-leader': 'move leadership to a chosen member',
  'remove-own-member': 'let a member finish its clients’ calls before it is removed',
  'remove-unreachable': 'make sure that a member is still gone before a spare replaces it',
  'change-certificates': 'revoke a certificate, or give a member other CAs',
  import: 'observe or take over an etcd that it did not start',
  'read-log': "send etcd's log",
  'manage-set-aside': 'list or delete set-aside data',
  'give-changes': 'give the changes between snapshots',
  'verify-snapshot': 'restore a snapshot into a scratch etcd',
} as const;
export type Capability = keyof typeof CAPABILITIES;

export const ALL_CAPABILITIES = Object.keys(CAPABILITIES) as Capability[];

/** The only release whose agents report neither a version nor capabilities. */
export const FIRST_RELEASE = '0.1.0';

/** Release 0.1.0 backdated each certificate by this much, and its agents rely on that. */
export const FIRST_RELEASE_BACKDATED_MS = 24 * 60 * 60_000;
