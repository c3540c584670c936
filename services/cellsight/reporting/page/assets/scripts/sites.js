// Which site is under review, and the queue of those that need it. A site may be a plate's well.

import { rowById, rows } from "#data";
import { announce, byId, shareInView } from "#dom";
import { signal } from "#signal";
import { keptValue } from "#storage";

export const siteChanged = signal();

/** A site whose review was withdrawn may have no call, and never falls back on the picture's. */
export const callOf = (row) => row.occupancy || (!row.pendingCall && row.image_call) || "";

/** The likeliest to be called wrongly come first. It keeps its order while sites are decided. */
export const queue = rows.filter((row) => row.needs_review).sort((a, b) => b.doubt - a.doubt);

// The id of the queue's site that was looked at last. Once its review is applied, it leaves the queue.
const keptPlace = keptValue("place");
// Where Previous and Next go on from, after a visit to a site outside the queue.
let placeInQueue = Math.max(queue.indexOf(rowById.get(keptPlace.read())), 0);
let current = queue[placeInQueue] ?? rows[0];

export const currentSite = () => current;

export function showSite(row) {
  current = row;
  if (queue.includes(row)) {
    placeInQueue = queue.indexOf(row);
    keptPlace.write(row.cell_id);
  }
  siteChanged.send(row);
}

/** The site one step back (-1) or on (1) in the queue, if there is one. */
export function queueNeighbour(step) {
  return queue[queue.includes(current) ? placeInQueue + step : placeInQueue];
}

export function nextUndecided() {
  const onward = [...queue.slice(placeInQueue), ...queue.slice(0, placeInQueue)];
  return onward.find((row) => !row.pendingCall?.entry.call);
}

// Nearly all, since a second cell may lie anywhere in a crop.
const ENOUGH_IN_VIEW = 0.95;
const evidence = () => byId("crop") ?? byId("site-facts");

export const isSiteInView = () => shareInView(evidence()) >= ENOUGH_IN_VIEW;

export function revealSite() {
  if (!isSiteInView()) byId("site").scrollIntoView();
}

// Nobody has looked at a site that came up this recently: about a person's reaction time.
const GLANCE_MILLISECONDS = 250;
let advancedAt = Number.NEGATIVE_INFINITY;

/** The site on screen has only just come up. */
export function startGlance() {
  advancedAt = performance.now();
}

/** Whether the reviewer can have seen the site. If it is off screen, it is brought into view. */
export function wasSeen() {
  if (!isSiteInView()) {
    revealSite();
    announce("Nothing was changed, since the site was out of view.");
    return false;
  }
  return performance.now() - advancedAt >= GLANCE_MILLISECONDS;
}

/** Goes to a site from elsewhere in the page. */
export function openSite(row) {
  showSite(row);
  revealSite();
  byId("site").focus({ preventScroll: true });
}
