import { REASON_CATALOGUE } from '../../../shared/reasons/catalogue/index.ts';
import { code, generatedFrom, page, table } from './markdown.ts';

export const reasonCodes = () => REASON_CATALOGUE.flatMap(({ codes }) => Object.keys(codes));

export const reasonsPage = () =>
  page([
    '# Reason codes',
    generatedFrom('shared/reasons/catalogue'),
    'Every refusal, wait and warning has a code, a message and a hint. The message names the hosts and values involved, and the hint says what to do. Programs should rely only on the code.',
    ...REASON_CATALOGUE.flatMap((section) => [
      `## ${section.title}`,
      'intro' in section && section.intro,
      table(
        ['Code', 'Meaning'],
        Object.entries(section.codes).map(([name, meaning]) => [code(name), meaning]),
      ),
    ]),
  ]);
