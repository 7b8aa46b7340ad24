import { REASON_CATALOGUE } from '../../../shared/reasons/catalogue/index.ts';

export const reasonCodes = () => REASON_CATALOGUE.flatMap(({ codes }) => Object.keys(codes));

export const reasonsPage = () =>
  [
    '# Reason codes',
    '<!-- Generated from shared/reasons/catalogue by `npm run reference`. -->',
    'Programs may branch on a code. Its message names the hosts and values, and its hint says what to do.',
    ...REASON_CATALOGUE.flatMap((section) => [
      `## ${section.title}`,
      ...('intro' in section ? [section.intro] : []),
      [
        '| Code | Meaning |',
        '|---|---|',
        ...Object.entries(section.codes).map(([code, meaning]) => `| \`${code}\` | ${meaning} |`),
      ].join('\n'),
    ]),
  ].join('\n\n');
