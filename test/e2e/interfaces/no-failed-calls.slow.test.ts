import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'vitest';
import { cliJson, issue } from '../../support/certificates.ts';
import { etcdRelease, getNewestEtcd } from '../../support/etcd-versions.ts';
import { followersOf, formWhole, memberOn } from '../../support/health.ts';
import { replaceAllMembers, SIX_HOSTS } from '../../support/renew-members.ts';
import { offering, STEADY_LEADER } from '../../support/rollout.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';

async function form(site: Site, hosts: string[], tls: string, etcd: { etcd: string; version: string }) {
  await site.startServer();
  await site.startAgents(hosts, offering([etcd]));
  return formWhole(site, 'prod', hosts.slice(0, 3), { tls, set: STEADY_LEADER, etcdVersion: etcd.version });
}

async function issueCredentials(site: Site) {
  const { ca, cert, key } = (await issue(site, 'prod', 'web')).files;
  const [rootCertificate, certChain, privateKey] = [ca, cert, key].map((path) => readFileSync(path));
  return { rootCertificate, certChain, privateKey };
}

/** Runs `change` while eight writers that never retry share one connection, so that it is never quiet. */
async function writeDuring(url: string, credentials, change: () => Promise<unknown>) {
  const client = etcdClient(url, 20_000, credentials);
  const tally = { writes: 0, failures: [] as string[] };
  let writing = true;
  const writers = Array.from({ length: 8 }, async (_, index) => {
    for (; writing; tally.writes++) {
      await client
        .put(`writer-${index}`)
        .value(tally.writes)
        .exec()
        .catch((error) => tally.failures.push(`${new Date().toISOString()} ${error.message}`));
      await delay(10);
    }
  });
  const goOn = (since = tally.writes) => until('writes go on', () => tally.writes > since + 100);
  try {
    await goOn();
    await change();
    await goOn();
  } finally {
    writing = false;
    await Promise.all(writers);
    client.close();
  }
  return tally;
}

test.for(['on', 'off'])(
  'with TLS %s, no write through the proxy fails while leadership moves and all members are replaced and restarted',
  { timeout: 600_000 },
  async (tls, { site }) => {
    const view = await form(site, SIX_HOSTS, tls, await etcdRelease('3.5'));
    const app = await site.grant('web', 'app', { clusters: ['prod'] });
    const address = `127.0.0.1:${site.ports.take()}`;
    await site.launch(['proxy', 'prod', '--listen', address, '--credentials', app]).printed('leads to');
    const [url, credentials] =
      tls === 'on' ? [`https://${address}`, await issueCredentials(site)] : [`http://${address}`];

    const tally = await writeDuring(url, credentials, async () => {
      for (const host of followersOf(view)) await cliJson(site, 'move-leader', 'prod', host);
      await replaceAllMembers(site, 'prod');
      await cliJson(site, 'restart', 'prod');
    });

    console.log(`through the proxy, with TLS ${tls}`, JSON.stringify(tally));
    expect(tally.failures).toEqual([]);
  },
);

test.for([
  { minor: '3.5', by: 'its own agent' },
  { minor: '3.4', by: 'another agent' },
])(
  'on etcd $minor, $by removes a follower in one step, and subscribers learn the new endpoints',
  async ({ minor, by }, { site }) => {
    const before = await form(site, ['a', 'b', 'c', 'd'], 'on', await getNewestEtcd(minor));
    const [leaving] = followersOf(before);
    const follower = site.launch(['events', 'prod', '--follow', '--json']);
    await follower.printed('endpoints.changed');

    await cliJson(site, 'replace', 'prod', leaving, 'd');

    const after = await site.quorate.cluster('prod');
    const [gone, joined] = [memberOn(before, leaving).clientUrl, memberOn(after, 'd').clientUrl];
    await follower.printed(`"removed":["${gone}"]`);
    const events = await site.events('prod');
    expect(events.filter(({ type }) => type === 'endpoints.changed').slice(-2)).toMatchObject([
      { added: [joined], removed: [], endpoints: expect.arrayContaining([...before.endpoints, joined]) },
      { added: [], removed: [gone], endpoints: after.endpoints },
    ]);
    const removals = events.flatMap((event) =>
      event.type === 'step.opened' && event.step.action.kind === 'remove' ? event.step : [],
    );
    expect(removals.map(({ executor, action }) => executor === action.member)).toEqual([
      by === 'its own agent',
    ]);
  },
);
