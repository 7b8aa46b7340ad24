import type { ComponentChildren } from 'preact';
import type { LinkStatus } from '../live/feed.ts';
import { focusMain } from '../live/use-page.ts';
import { clusterLink, fleetLink, type Route } from '../model/route.ts';

const LINKS: Record<LinkStatus, string> = {
  connecting: 'Connecting',
  live: 'Live',
  behind: 'Not live',
  refused: 'Not live',
  stalled: 'Not live',
  lost: 'Not live',
  locked: 'Signed out',
};

interface Props {
  route: Route;
  link: LinkStatus;
  children: ComponentChildren;
}

export const Masthead = ({ route, link, children }: Props) => (
  <header class="masthead">
    <button type="button" class="skip" onClick={focusMain}>
      Skip to content
    </button>
    <span class="brand">
      <img src="icon.svg" alt="" width="22" height="22" />
      Quorate
    </span>
    <nav aria-label="Breadcrumb">
      <a href={fleetLink()} aria-current={route.screen === 'fleet' ? 'page' : undefined}>
        Fleet
      </a>
      {route.screen === 'cluster' && (
        <a href={clusterLink(route.name)} aria-current={route.at === undefined ? 'page' : undefined}>
          {route.name}
        </a>
      )}
    </nav>
    <span class={`link ${link}`} role="status" aria-label="Connection">
      {link === 'live' && route.screen === 'cluster' && route.at !== undefined ? 'Connected' : LINKS[link]}
    </span>
    {children}
  </header>
);
