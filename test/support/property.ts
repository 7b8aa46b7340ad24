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

/** Any text, with more than its share of the characters that parsers, shells and terminals give a meaning. */
export const awkwardText = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...'aZ09-_.*> =,:/[]%\'"\\$`;~#!\n\t\u001b\u009b\u202eé') }),
);
