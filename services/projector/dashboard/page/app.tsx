import { useErrorBoundary } from 'preact/hooks';
import { useFeed } from './live/feed.ts';
import { currentMoment, MomentContext } from './live/use-now.ts';
import { useRoute, useScreenChange } from './live/use-page.ts';
import { fleetLink } from './model/route.ts';
import { Banner } from './parts/banner.tsx';
import { Masthead } from './parts/masthead.tsx';
import { Notice } from './parts/verdict.tsx';
import { ClusterScreen } from './screens/cluster/cluster.tsx';
import { FleetScreen } from './screens/fleet/fleet.tsx';
import { Login, SignOut } from './screens/login.tsx';

export function App() {
  const [feed, connection] = useFeed();
  const [route, replaceRoute] = useRoute();
  // Without this, an error in rendering would leave the last screen up, and it would look live.
  const [fault] = useErrorBoundary();
  const { link, fleet } = feed;
  const moment = currentMoment(feed);
  useScreenChange(`${link === 'locked'} ${route.screen === 'cluster' ? route.name : ''}`);

  function screen() {
    if (fault) {
      return (
        <Notice title="This page has failed">
          <p class="summary">Reload it: the server may have been upgraded. {String(fault)}</p>
        </Notice>
      );
    }
    if (link === 'locked') return <Login demand={feed.refusal} onDone={() => connection.start()} />;
    if (!fleet) return <Notice title={link === 'connecting' ? 'Connecting…' : 'Nothing to show yet'} />;
    if (route.screen === 'cluster')
      return <ClusterScreen key={route.name} name={route.name} at={route.at} feed={feed} />;
    return <FleetScreen fleet={fleet} find={route.find} onFind={(text) => replaceRoute(fleetLink(text))} />;
  }

  return (
    <MomentContext.Provider value={moment}>
      <Masthead route={route} link={link}>
        {feed.signedIn && <SignOut person={feed.signedIn.person} onDone={() => connection.signedOut()} />}
      </Masthead>
      <Banner {...feed} />
      <main class={moment.tense} tabIndex={-1}>
        {screen()}
      </main>
    </MomentContext.Provider>
  );
}
