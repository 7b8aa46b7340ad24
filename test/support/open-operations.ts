// The rows and columns of the table in test/unit/domain/engine/open-operations.test.ts, over the pure core.

import { checkExport } from '../../services/controller/export.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { commandOrigin } from '../../shared/domain/engine/decide.ts';
import { toHostEvent } from '../../shared/domain/engine/decide-on-host.ts';
import { unknownCluster } from '../../shared/domain/engine/unknown-names.ts';
import { allMembers, currentGeneration } from '../../shared/domain/model/state.ts';
import { forgetCertificate, issueCertificate } from '../../shared/operations/certificates/commands.ts';
import { checkForget } from '../../shared/operations/forget/command.ts';
import { setLogin } from '../../shared/operations/login/commands.ts';
import { parseHostCommand } from '../../shared/operations/parse.ts';
import { ImportScene } from './import-scene.ts';
import { MaintenanceScene, snapshotNamed } from './maintenance-scene.ts';

type Send = (scene: MaintenanceScene) => { ok: boolean; [more: string]: unknown };

/** As the controller runs a command on a host: in its cluster, and then on the host's own record. */
export function onHost(scene: MaintenanceScene, host: string, verb: string, body = {}) {
  const record = scene.fleet.hosts.get(host);
  const objection = verb === 'forget' && checkForget(record, scene.context);
  if (objection) return refuse(objection);
  const isConcerned = verb !== 'forget' && allMembers(scene.cluster).some((it) => it.host === host);
  const outcome = isConcerned ? scene.sendToHost(host, verb, body) : { ok: true, done: true };
  if (!outcome.ok) return outcome;
  const command = parseHostCommand(subjects.hostCommand(host, verb), JSON.stringify(body)).value;
  const event = toHostEvent(record, command, commandOrigin(command, scene.newId()), scene.context);
  if (event) scene.append(subjects.hostEvent(host), event);
  return { ...outcome, events: event && [event] };
}

const on =
  (verb: string, body = {}): Send =>
  (scene) =>
    scene.send(verb, body);
const confirmed = (scene: MaintenanceScene) => ({ confirm: scene.cluster.incarnation });
const restore =
  (more = {}): Send =>
  (scene) =>
    scene.sendWith(snapshotNamed('s1'), 'restore', { ...confirmed(scene), snapshot: 's1', ...more });
const SET = { set: ['snapshot-count=5'] };

/** Adopts the cluster while its agents hold a decision that the log lacks. */
function adoptAhead(scene: MaintenanceScene) {
  const decision = { id: scene.newId(), generation: currentGeneration(scene.cluster) + 1 };
  for (const assignment of scene.assignments())
    scene.overrides.set(assignment.host, { decision, assignment: { ...assignment, decision } });
  const answer = scene.send('adopt');
  scene.overrides.clear();
  return answer;
}

function giveLogin(login) {
  return (scene: MaintenanceScene) => {
    const origin = {
      kind: login ? 'login-set' : 'login-remove',
      by: 'test',
      operation: scene.newId(),
      command: undefined,
    };
    const outcome = setLogin('prod', login, origin, scene.context);
    if (outcome.ok && outcome.decision) scene.append(subjects.decision('prod'), outcome.decision);
    return outcome;
  };
}

/** The first word of each is its verb. The cluster is on a, b and c, and the hosts d and e are free. */
export const COMMANDS: Record<string, Send> = {
  'form a,b,c': on('form', { hosts: [...'abc'] }),
  'import a,b,c': on('import', { hosts: [...'abc'] }),
  'add d': on('add', { hosts: ['d'] }),
  'add c': on('add', { hosts: ['c'] }),
  'remove c': on('remove', { hosts: ['c'] }),
  'remove d': on('remove', { hosts: ['d'] }),
  'replace c d': on('replace', { old: 'c', new: 'd' }),
  'replace b b': on('replace', { old: 'b', new: 'b' }),
  'members a,b,e': on('members', { hosts: [...'abe'] }),
  'restart --set': on('restart', SET),
  'restart --set --allow-downtime': on('restart', { ...SET, allowDowntime: true }),
  restart: on('restart'),
  upgrade: on('upgrade', { to: '3.5' }),
  'upgrade --allow-downtime': on('upgrade', { to: '3.5', allowDowntime: true }),
  downgrade: on('downgrade', { to: '3.4.22' }),
  defrag: on('defrag'),
  'defrag --allow-downtime': on('defrag', { allowDowntime: true }),
  'defrag --compact': on('defrag', { compact: true }),
  'move-leader c': on('move-leader', { to: 'c' }),
  'snapshot-save': on('snapshot-save'),
  'snapshot-schedule': on('snapshot-schedule', { keep: 3 }),
  policy: on('policy', { autoDefrag: false }),
  restore: restore(),
  'restore --hosts a,b,d': restore({ hosts: [...'abd'] }),
  recover: (scene) => scene.send('recover', confirmed(scene)),
  'drain a': (scene) => onHost(scene, 'a', 'drain'),
  'drain c': (scene) => onHost(scene, 'c', 'drain'),
  'drain c --allow-downtime': (scene) => onHost(scene, 'c', 'drain', { allowDowntime: true }),
  'drain d': (scene) => onHost(scene, 'd', 'drain'),
  'undrain c': (scene) => onHost(scene, 'c', 'undrain'),
  'forget d': (scene) => onHost(scene, 'd', 'forget'),
  pause: on('pause'),
  resume: on('resume'),
  cancel: on('cancel'),
  adopt: on('adopt'),
  'adopt, with the log behind': adoptAhead,
  destroy: (scene) => scene.send('destroy', confirmed(scene)),
  release: (scene) => scene.send('release', { exportSeq: scene.fleet.seq }),
  export({ cluster, context }) {
    if (cluster.destroyed) return unknownCluster('prod', context.input);
    const objection = checkExport(cluster, context);
    return objection ? refuse(objection) : { ok: true, done: true, events: [{ type: 'cluster.exported' }] };
  },
  'cert-issue': ({ context }) => ({
    done: true,
    ...issueCertificate(
      'prod',
      { name: 'app', ttlMs: 1000 },
      { key: 'key', serial: 'ab', by: 'test' },
      context,
    ),
  }),
  'cert-confirm': (scene) => scene.confirm('app'),
  'cert-forget': ({ context }) => ({ done: true, ...forgetCertificate('prod', { name: 'app' }, context) }),
  'cert-revoke': on('cert-revoke', { name: 'app', serial: 'ab' }),
  'cert-rotate-ca': on('cert-rotate-ca'),
  'restart --san': on('restart', { san: ['lb'] }),
  'login-set': giveLogin({ id: 'login', user: 'root', secret: 'secret', ciphertext: '' }),
  'login-remove': giveLogin(undefined),
  'login-reencrypt': (scene) => giveLogin(scene.cluster.spec.login)(scene),
};

/** A formed cluster that has been sent a command, and has run until the planner's line `until`, if one is given. */
function during(command: string, until?: string, prepare = (_: MaintenanceScene): unknown => undefined) {
  return () => {
    const scene = MaintenanceScene.formed('abc');
    prepare(scene);
    COMMANDS[command](scene);
    if (until) scene.run(until);
    return scene;
  };
}

/** An import that has taken b, and is about to take c. */
function takingOver() {
  const scene = ImportScene.running('abc');
  scene.import();
  scene.run('take-over c');
  return scene;
}

/** Has the agents answer as they do to a probe, with their assignments. */
export function probe(scene: MaintenanceScene, hosts = 'abcde') {
  for (const assignment of scene.assignments().filter(({ host }) => hosts.includes(host)))
    scene.overrides.set(assignment.host, { ...scene.overrides.get(assignment.host), assignment });
}

/** The first word of each is the kind of the one operation that is open in it. */
export const SITUATIONS: Record<string, () => MaintenanceScene> = {
  'form, before the bootstrap'() {
    const scene = new MaintenanceScene('');
    for (const host of 'abcde') scene.boot(host);
    COMMANDS['form a,b,c'](scene);
    return scene;
  },
  'add d': during('add d', 'promote d'),
  'remove c': during('remove c'),
  'replace c d': during('replace c d', 'add-learner d'),
  'members a,b,e': during('members a,b,e'),
  'repair of c'() {
    const scene = MaintenanceScene.formed('abc');
    scene.overrides.set('c', { stage: 'blocked', reason: { code: 'data-lost', message: '', hint: '' } });
    scene.dead.add('c');
    scene.run('remove c');
    scene.executeStep();
    scene.overrides.clear();
    return scene.powerOn('c');
  },
  'restart --set': during('restart --set', 'restart b'),
  upgrade: during('upgrade', 'restart b'),
  downgrade: during('downgrade', 'restart b'),
  defrag: during('defrag', 'defrag c'),
  'snapshot-save': during('snapshot-save'),
  'safety-snapshot'() {
    const scene = MaintenanceScene.formed('abc');
    const reason = { code: 'data-deleted', host: 'c', message: '', hint: '' };
    scene.overrides.set('c', { deletedFiles: { generation: currentGeneration(scene.cluster), reason } });
    scene.run('safety-snapshot begins');
    scene.overrides.clear();
    return scene;
  },
  'restore --hosts a,b,d, preparing': during('restore --hosts a,b,d'),
  'restore, starting': during('restore', 'swap to a,b,c'),
  'recover from a': during('recover', undefined, (scene) => scene.powerOff('bc')),
  'drain c': during('drain c'),
  'undrain c': during('undrain c', undefined, (scene) => [COMMANDS['drain c'](scene), scene.run()]),
  adopt() {
    const scene = MaintenanceScene.formed('abc');
    const { incarnation } = scene.cluster;
    scene.append(subjects.decision('prod'), {
      v: 2,
      id: scene.newId(),
      at: '2030-01-01T00:00:00Z',
      type: 'cluster.decision',
      cluster: 'prod',
      incarnation,
    });
    probe(scene);
    scene.send('adopt');
    scene.overrides.clear();
    return scene;
  },
  destroy: during('destroy'),
  release: during('release'),
  'move-leader c': during('move-leader c', 'move-leader c'),
  'cert-revoke': during('cert-revoke', 'reload-tls b'),
  'cert-rotate-ca': during('cert-rotate-ca', 'reload-tls b'),
  'restart --tls on'() {
    const scene = MaintenanceScene.formed('abc', 'abcde', { tls: 'off' });
    scene.send('restart', { tls: 'on' });
    scene.run('update-peer b');
    return scene;
  },
  'import a,b,c': takingOver,
  'cancel of an import'() {
    const scene = takingOver();
    scene.send('cancel');
    return scene;
  },
};
