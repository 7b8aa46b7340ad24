import type { Machine } from '../../../services/agent/ports.ts';
import { memberClientUrl, urlAddress } from '../../../shared/contracts/address.ts';
import { parseNotices } from '../../../shared/contracts/predecessors.ts';
import type { SimHost } from './host.ts';
import type { Process } from './process.ts';

/**
 * Models how a host sends and receives notices that an incarnation has ended. With TLS, a notice is accepted only under
 * the same client CA.
 */
export function createNotices(host: SimHost, process: Process): Pick<Machine, 'notices' | 'hasSetAsideData'> {
  const { time, listeners, noticeListeners, owners, routed } = host.network;
  const caOf = (member: string) => host.records.get(member)?.assignment.spec.pki?.clientCa;
  const reaches = (url: string) =>
    owners.has(urlAddress(url)) && routed(host.name, owners.get(urlAddress(url)));
  return {
    hasSetAsideData: async () => true,
    notices: {
      read: ({ clientUrl, caller }) =>
        process.pending((resolve) =>
          time.after(1, () => {
            const node = reaches(clientUrl) ? listeners.get(clientUrl) : undefined;
            const answers = node?.ready && !node.frozen && node.clientCa === caOf(caller);
            resolve(answers ? node.notices() : []);
          }),
        ),
      send({ clientUrl, caller }, notices) {
        const clientCa = caOf(caller);
        const shown = clientCa ? parseNotices(host.certificates.get(caller)?.names.join() ?? '') : notices;
        time.after(
          1,
          () => reaches(clientUrl) && noticeListeners.get(clientUrl)?.(shown, clientCa, host.address),
        );
      },
      async listen({ member, placement }, onNotices) {
        const url = memberClientUrl({ ...placement, address: host.address });
        const listener = (notices, clientCa, from) =>
          clientCa === caOf(member) && process.wake(() => onNotices(notices, from));
        noticeListeners.set(url, listener);
        return async () => void (noticeListeners.get(url) === listener && noticeListeners.delete(url));
      },
    },
  };
}
