import { expect, test } from 'vitest';
import { widthOf } from '../../services/cli/width.ts';

test.for([
  ['', 0],
  ['plain text', 10],
  ['\x1b[31mred\x1b[39m', 3],
  ['e\u0301te\u0301', 3],
  ['日本', 4],
  ['a\u200bb', 2],
  ['👩‍👩‍👧', 2],
  ['\u2764\ufe0f', 2],
] as const)('%j takes %i columns', ([text, columns]) => {
  expect(widthOf(text)).toBe(columns);
});
