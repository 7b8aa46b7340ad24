import { setTimeout as delay } from 'node:timers/promises';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { findHostSetup, findOrigin } from '../../../shared/contracts/import.ts';
import type { FoundTls, SurveyRequest } from '../../../shared/contracts/survey.ts';
import { portNumbers } from '../../../shared/domain/model/ports.ts';
import { oldEtcdDown } from '../../../shared/operations/import/reasons.ts';
import { configChanged } from '../../../shared/reasons/import-survey.ts';
import { readVersion } from '../etcd/binaries/installed.ts';
import { linkImportedData } from '../etcd/data-folder.ts';
import type { CheckContext } from '../host/checks/check.ts';
import { checkInheritedTls } from '../host/checks/inherited-tls.ts';
import { checkVolume } from '../host/checks/volume.ts';
import { agentPaths } from '../host/options.ts';
import type { Exit, Imports } from '../ports.ts';
import type { InheritedFiles } from './inherited-files.ts';
import { describeTls } from './inherited-tls.ts';
import { findOnPort, type OldEtcds } from './old-etcd.ts';
import { digestConfiguration } from './settings.ts';
import { surveyEtcd } from './survey.ts';

/** Only a parent is told of an exit, so the old etcd's listener is polled. */
const POLL_MS = 250;

export interface ImportContext extends CheckContext {
  agent: string;
  oldEtcds: OldEtcds;
  inheritedFiles: InheritedFiles;
}

const portOf = ({ placement }: Assignment): number => placement.peerPort;

/** Implements `Imports` for the host that this process runs on. */
export function systemImports(context: ImportContext): Imports {
  const { options, binaryStore, agent, oldEtcds, inheritedFiles } = context;
  const { host } = options;

  async function describeTaken(
    assignment: Assignment | undefined,
    request: SurveyRequest,
  ): Promise<FoundTls | undefined> {
    const paths = assignment && findHostSetup(assignment.spec, host)?.tlsFiles;
    return assignment && describeTls(host, await inheritedFiles.read(assignment), paths ?? {}, request);
  }

  return {
    async survey(request, own) {
      const all = await oldEtcds.find(
        own.flatMap(({ placement }) => portNumbers(placement)),
        request.purpose,
      );
      const results = await Promise.all(
        all.map((it) => ('pid' in it ? surveyEtcd(it, request, options, agent) : it)),
      );
      const found = results.filter((it) => 'clusterId' in it);
      // The operator hears at once which hosts need root, so that the command can be started on all of them together.
      if (request.purpose === 'take-over') {
        for (const { setup, warnings } of found) {
          const obstacle = await oldEtcds.checkControl(setup.placement.peerPort);
          if (obstacle) warnings.push(obstacle);
        }
      }
      const taken = own.find(({ cluster, spec }) => cluster === request.cluster && spec.imported);
      return {
        found,
        problems: results.filter((it) => 'code' in it),
        takenTls: await describeTaken(taken, request),
      };
    },

    async findOld(assignment) {
      const listener = await oldEtcds.findListener(portOf(assignment));
      if (!listener) return undefined;
      const watching = new AbortController();
      const watch = async (): Promise<Exit> => {
        while (
          !watching.signal.aborted &&
          (await oldEtcds.findListener(portOf(assignment)))?.id === listener.id
        )
          await delay(POLL_MS, undefined, { ref: false });
        return {};
      };
      const { address, tls = false } = assignment.placement;
      return {
        pid: listener.pid,
        address,
        tls,
        version: undefined,
        exited: watch().catch(() => ({})),
        stop: async () => watching.abort(),
      };
    },

    async prepare(assignment) {
      const origin = findOrigin(assignment);
      const all = await oldEtcds.find([], 'take-over');
      const old = findOnPort(all, portOf(assignment));
      if (!old || !origin)
        return all.find((it) => 'code' in it) ?? oldEtcdDown(host, origin?.supervisor ?? { kind: 'none' });
      const version = await readVersion(old.program);
      if (old.obstacles.length > 0 || digestConfiguration(old, version) !== origin.digest)
        return configChanged(host);
      const obstacle =
        (await oldEtcds.checkControl(portOf(assignment))) ?? (await checkVolume(context, assignment));
      if (obstacle) return obstacle;
      await binaryStore.adopt(assignment, { path: old.program, version });
      await inheritedFiles.read(assignment, old);
      await linkImportedData(agentPaths(options).data(assignment), assignment);
      return checkInheritedTls(context, assignment);
    },

    checkControl: (assignment) => oldEtcds.checkControl(portOf(assignment)),
    stopOld: (assignment) => oldEtcds.stop(portOf(assignment)),
    startOld: (assignment) => oldEtcds.start(portOf(assignment)),
    dismiss: (assignment, outcome) => oldEtcds.dismiss(portOf(assignment), outcome),
  };
}
