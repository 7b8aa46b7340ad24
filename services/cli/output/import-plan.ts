import { describeSupervisor } from '../../../shared/contracts/import.ts';
import { settingsText } from '../../../shared/contracts/settings.ts';
import type { ImportPlan } from '../../../shared/contracts/survey.ts';
import { distinct } from '../../../shared/domain/views/operation.ts';
import { count } from '../../../shared/runtime/words.ts';
import { colorsFor, escapeControls, table } from '../../../shared/terminal/print.ts';
import { bulletLines } from './wording.ts';

type PlannedMember = ImportPlan['members'][number];

function memberLines(member: PlannedMember): string[] {
  const { host, name, id, role, version, taken, supervisor } = member;
  const { dataDir, walDir, clientUrls, peerUrls, settings, certificates } = member;
  const rows = [
    ['run by', taken ? 'its agent' : describeSupervisor(supervisor)],
    [
      'data',
      walDir.startsWith(`${dataDir}/member/`) ? dataDir : `${dataDir}, with its raft log in ${walDir}`,
    ],
    ['clients', clientUrls.join(', ')],
    ['peers', peerUrls.join(', ')],
    ...certificates.map(({ path, subject, issuer, expiresAt }) => [
      'certificate',
      `${path}: ${subject}, from ${issuer}, until ${expiresAt}`,
    ]),
    ...(Object.keys(member.tlsChecks).length > 0 ? [['TLS checks', settingsText(member.tlsChecks)]] : []),
    ...(Object.keys(settings).length > 0 ? [['own settings', settingsText(settings)]] : []),
  ];
  return [
    escapeControls(`${host}: ${name} (${id}), ${role}, etcd ${version}`),
    ...table(rows.map((row) => row.map(escapeControls))).map((line) => `  ${line}`),
    '',
  ];
}

/** Shows what `import` has found. The first obstacle is also the command's error, so a single one is not listed. */
export function importPlanLines({ clusterId, members, settings, obstacles }: ImportPlan): string[] {
  const all = distinct(obstacles);
  return [
    ...(members.length > 0
      ? [
          `Found ${count(members.length, 'member')} of the etcd cluster ${clusterId}.`,
          '',
          ...members.flatMap(memberLines),
          escapeControls(`Settings that are kept: ${settingsText(settings) || 'none'}`),
          '',
        ]
      : []),
    ...(all.length > 1 ? ['In the way:', ...bulletLines(all, colorsFor(process.stdout)), ''] : []),
  ];
}
