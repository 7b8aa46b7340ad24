import { hostPort } from '../../../../shared/contracts/address.ts';
import { bindable, bindError } from '../network.ts';
import type { Check } from './check.ts';

export const checkPorts: Check = async ({ options: { host, address, listenAddress } }, { placement }) => {
  for (const ip of await bindable(listenAddress ?? address)) {
    for (const port of [placement.clientPort, placement.peerPort]) {
      const error = await bindError(ip, port);
      if (error === undefined) continue;
      return error === 'EADDRINUSE'
        ? {
            code: 'port-busy',
            host,
            message: `port ${port} on ${host} (${hostPort(ip, port)}) is held by another program`,
            hint: `Find it with "ss -ltnp 'sport = :${port}'" and stop it. The etcd package's own service is the usual holder: systemctl disable --now etcd`,
          }
        : {
            code: 'port-forbidden',
            host,
            message: `${host} may not listen on ${hostPort(ip, port)} (${error})`,
            hint: 'Ports below 1024 need privileges. Give the agent another --ports range.',
          };
    }
  }
  return undefined;
};
