import { zoneLink } from '../model/route.ts';

/** A table's cell for a host's zone, which links to all that is in that zone. */
export const ZoneCell = ({ zone }: { zone?: string | null }) => (
  <td class="zone" data-label="zone">
    {zone ? <a href={zoneLink(zone)}>{zone}</a> : '–'}
  </td>
);
