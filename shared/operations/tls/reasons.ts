import type { Reason } from '../../contracts/errors.ts';

export const clientsNeedCertificates = (cluster: string): Reason => ({
  code: 'clients-need-certificates',
  message: `each member of ${cluster} in turn will stop serving plain HTTP, and ask every client for a certificate`,
  hint: `Give each application its files and the https endpoints now: quorate cert issue ${cluster} NAME --out FOLDER`,
});
