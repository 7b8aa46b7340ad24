import { describeCases } from './cases.ts';
import { defineScenario } from './scenarios.ts';
import type { Substitutes } from './world.ts';

const HOSTS = ['a', 'b', 'c'];

const afterRenewal = (verb: string, body: object) =>
  defineScenario(HOSTS, async ({ world, operator, complete }) => {
    await complete('form', { hosts: HOSTS, tls: 'on' });
    await world.time.drive(operator.renew('x'));
    await complete(verb, body);
  });

/** Makes an agent that reports the files that it was given, and writes others. */
const installing = (change: (issued) => object): Substitutes => ({
  machine(real) {
    const install = (assignment, key, issued) =>
      real.keyring.install(assignment, key, { ...issued, ...change(issued) });
    return { ...real, keyring: { ...real.keyring, install } };
  },
});

const rotation = defineScenario(HOSTS, async ({ complete }) => {
  await complete('form', { hosts: HOSTS, tls: 'on' });
  await complete('cert-rotate-ca', {});
});

describeCases([
  [
    'a certificate is revoked',
    afterRenewal('cert-revoke', { name: 'app' }),
    installing(() => ({ revocationList: btoa('[]') })),
    'done means done',
  ],
  [
    'the CAs are rotated',
    rotation,
    installing(({ peer }) => ({ peer: { ...peer, ca: peer.ca.split(' ')[0] } })),
    'members trust each other',
  ],
]);
