import fc from 'fast-check';

/** Checks a property on the same cases in every run, so that a failure is never a matter of luck. */
export function forAll<T>(cases: fc.Arbitrary<T>, check: (value: T) => void, numRuns = 300) {
  fc.assert(
    fc.property(cases, (value) => void check(value)),
    { seed: 2379, numRuns },
  );
}

export const forAllAsync = <T>(cases: fc.Arbitrary<T>, check: (value: T) => Promise<void>, numRuns = 300) =>
  fc.assert(fc.asyncProperty(cases, check), { seed: 2379, numRuns });

/** Generates any text, with many of the characters that are special to parsers, shells and terminals. */
export const awkwardText = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...'aZ09-_.*> =,:/[]%\'"\\$`;~#!\n\t\u001b\u009b\u202eé') }),
);
