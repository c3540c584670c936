// The site under review: its facts, the buttons that decide it, and the queue.

import { decideCall, personsCall } from "#boxes";
import { callsChanged, typesChanged } from "#corrections";
import { storedRow } from "#data";
import { add, withdraw } from "#decisions";
import { announce, byId, html, link, onSingleClick } from "#dom";
import { newSiteCall } from "#entries";
import { explanations, factTable } from "#facts";
import { openSelection, selectRow } from "#selection";
import {
  callOf,
  currentSite,
  nextUndecided,
  queue,
  queueNeighbour,
  revealSite,
  showSite,
  siteChanged,
  startGlance,
  wasSeen,
} from "#sites";
import { format, reasonsText } from "#words";

const FACTS = (
  "needs_review occupancy_confidence image_call votes n_counts n_genes pct_mito pct_human pct_mouse doublet_score " +
  "qc cell_type plate_id reviewed_by"
).split(" ");

export function giveCall(call) {
  if (wasSeen()) decideCall(currentSite(), call);
}

/** Only a confirmation moves on, since a changed call may need its boxes changed too. */
export function confirmCall() {
  const site = currentSite();
  if (!callOf(site) || !wasSeen()) return;
  decideCall(site, callOf(site));
  if (!queue.includes(site)) return;
  const next = nextUndecided();
  if (next) {
    showSite(next);
    startGlance();
  } else {
    announce("The queue is done. Download your decisions to apply them.");
  }
}

const hasOwnDecision = (site) => Boolean(site.pendingCall) && !site.pendingCall.isRestatement;

export function withdrawCall() {
  const site = currentSite();
  if (!wasSeen()) return;
  if (hasOwnDecision(site)) withdraw(site.pendingCall);
  else if (personsCall(site)) add([newSiteCall(site, null, null)]);
}

export function stepInQueue(step) {
  const site = queueNeighbour(step);
  if (site) showSite(site);
}

function headingOf(site) {
  const call = callOf(site) || "no call";
  if (!site.pendingCall) return `${site.cell_id}: ${call}`;
  return `${site.cell_id}: ${call} (${personsCall(site) ? "your call" : "review withdrawn"})`;
}

function placeOf(site) {
  if (queue.includes(site)) return `${format(queue.indexOf(site) + 1)} of ${format(queue.length)}`;
  return "Not queued";
}

function drawSite() {
  const site = currentSite();
  byId("site-name").textContent = headingOf(site);
  byId("site-name").title = headingOf(site);
  byId("queue-place").textContent = placeOf(site);
  byId("confirm").disabled = !callOf(site);
  byId("withdraw").disabled = !hasOwnDecision(site) && !personsCall(site);
  byId("previous").disabled = !queueNeighbour(-1);
  byId("next").disabled = !queueNeighbour(1);
  for (const button of document.querySelectorAll("[data-call]")) {
    button.ariaPressed = button.dataset.call === site.pendingCall?.entry.call;
  }
  const toCell = link("Show its type and markers", () => openSelection(selectRow(site)));
  byId("site-facts").replaceChildren(factTable(site, FACTS));
  byId("site-notes").replaceChildren(...explanations(site), byId("selection") ? toCell : "");
}

function queueItem(site) {
  const button = link(site.cell_id, () => {
    showSite(site);
    revealSite();
  });
  // Previous and Next reach every site, so the queue needn't be hundreds of tab stops.
  button.tabIndex = -1;
  return html("li", {}, button, " ", html("span"));
}

function drawQueue() {
  const list = byId("queue");
  queue.forEach((site, place) => {
    const item = list.children[place];
    const note = site.pendingCall?.entry.call
      ? `✓ ${callOf(site)}`
      : reasonsText(storedRow(site).needs_review);
    if (item.lastChild.textContent !== note) item.lastChild.textContent = note;
    item.classList.toggle("current", site === currentSite());
  });
  const current = list.querySelector(".current");
  if (current) list.scrollTop = current.offsetTop - list.clientHeight / 3;
  const nDecided = queue.filter((site) => site.pendingCall?.entry.call).length;
  byId("queue-progress").textContent = queue.length ? `${format(nDecided)} decided` : "";
}

export function startSitePanel() {
  byId("queue").append(...queue.map(queueItem));
  byId("confirm").onclick = onSingleClick(confirmCall);
  byId("withdraw").onclick = onSingleClick(withdrawCall);
  byId("previous").onclick = () => stepInQueue(-1);
  byId("next").onclick = () => stepInQueue(1);
  for (const button of document.querySelectorAll("[data-call]")) {
    button.onclick = onSingleClick(() => giveCall(button.dataset.call));
  }
  const draw = () => {
    drawSite();
    drawQueue();
  };
  for (const change of [siteChanged, callsChanged, typesChanged]) change.listen(draw);
  draw();
}
