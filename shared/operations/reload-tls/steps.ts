import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const reloadTlsStep: StepDefinition<ActionOf<'reload-tls'>> = {
  effect: 'restarts',
  gerund: 'restarting',
  participle: 'restarted',
  executor: 'own-agent',
  describe: ({ host, listenWithTls }) =>
    `restart ${host} ${listenWithTls ? 'to listen with TLS' : 'with its new TLS files'}`,
  needs: () => 'change-certificates',
};
