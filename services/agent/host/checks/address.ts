import { bindable, outwardAddresses, resolveAll } from '../../../../shared/runtime/network.ts';
import { list } from '../../../../shared/runtime/words.ts';
import type { Check } from './check.ts';

export const checkAddress: Check = async ({ options: { host, address, listenAddress } }) => {
  if ((await resolveAll(address)).length === 0) {
    return {
      code: 'name-unresolved',
      host,
      message: `${host} cannot resolve ${address}, its own address`,
      hint: `Add ${address} to the DNS or to /etc/hosts on ${host}.`,
    };
  }
  const wanted = listenAddress ?? address;
  if ((await bindable(wanted)).length > 0) return undefined;
  return {
    code: 'address-not-local',
    host,
    message: `${host} cannot listen on ${wanted}, which is not one of its addresses (it has ${list(outwardAddresses()) || 'only loopback'})`,
    hint: listenAddress
      ? 'Correct the agent’s --listen-address.'
      : `Correct the agent's --address. If ${address} reaches this host through NAT, keep it and add --listen-address with a local one.`,
  };
};
