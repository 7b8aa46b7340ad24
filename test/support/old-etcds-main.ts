// Calls one method of `systemOldEtcds` and prints the result, so that a test can do that as any user on any machine.
import { systemOldEtcds } from '../../services/agent/import/system/index.ts';

const [method, ...args] = JSON.parse(process.argv[2]);
const oldEtcds = systemOldEtcds({ host: 'a', dir: '/var/lib/quorate', ports: { first: 2379, last: 2380 } });
oldEtcds[method](...args).then(
  (value) => console.log(JSON.stringify({ value })),
  ({ code, message }) => console.log(JSON.stringify({ error: { code, message } })),
);
