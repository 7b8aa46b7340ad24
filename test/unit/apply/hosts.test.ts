import { expect, test } from 'vitest';
import { clusterSize, standInNotes, withStandIns } from '../../../shared/apply/hosts.ts';

/** `replaced` has pairs of letters: a host, and the spare that the autopilot has put in its place. */
const viewOf = (hosts: string, ...replaced: string[]) =>
  ({ hosts: [...hosts], autopilot: { replaced: replaced.map(([host, to]) => ({ host, to })) } }) as never;

test.for([
  ['a replaced host is read as its spare', 'abc', viewOf('abd', 'cd'), 'abd', ['c']],
  ['a spare that was itself replaced is followed to the end', 'abc', viewOf('abe', 'cd', 'de'), 'abe', ['c']],
  ['both stay while the spare is prepared', 'abc', viewOf('abcd', 'cd'), 'abcd', []],
  ['a file that names both is taken at its word', 'abcde', viewOf('abd', 'cd'), 'abcde', []],
  ['a file that names the spare needs no note', 'abd', viewOf('abd', 'cd'), 'abd', []],
  ['other changes in an old file still count', 'aec', viewOf('abd', 'cd'), 'aed', ['c']],
  ['a host whose spare has since left is wanted again', 'abc', viewOf('abe', 'cd'), 'abc', []],
] as const)('%s', ([, inFile, view, expected, noted]) => {
  const wanted = { name: 'prod', hosts: [...inFile] } as never;
  expect(withStandIns(wanted, view).hosts).toEqual([...expected]);
  expect(standInNotes(wanted, view).map(({ host }) => host)).toEqual(noted);
});

test('the spare of a witness is a witness', () => {
  const wanted = { name: 'prod', hosts: [...'abc'], witnesses: ['c'] } as never;
  expect(withStandIns(wanted, viewOf('abd', 'cd')).witnesses).toEqual(['d']);
});

test('a spare that is being prepared does not count towards the size', () => {
  expect(clusterSize(viewOf('abcd', 'cd'))).toBe(3);
});
