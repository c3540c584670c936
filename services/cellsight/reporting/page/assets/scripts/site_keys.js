// The keys for reviewing sites. They act only while the site is on screen.

import { cycleZoom, panCrop } from "#crop";
import { byId, shareInView } from "#dom";
import { moveOnPlate } from "#plate_maps";
import { undoLastStep } from "#review_bar";
import { confirmCall, giveCall, stepInQueue, withdrawCall } from "#site_panel";
import { isSiteInView, startGlance } from "#sites";

const DECIDING = new Map([
  ["c", confirmCall],
  ["0", () => giveCall("Missing")],
  ["1", () => giveCall("Singlet")],
  ["2", () => giveCall("Doublet")],
  ["u", () => byId("crop") && giveCall("Unreadable")],
  ["w", withdrawCall],
  ["z", () => isSiteInView() && undoLastStep()],
]);
const LOOKING = new Map([
  ["n", () => stepInQueue(1)],
  ["p", () => stepInQueue(-1)],
  ["+", cycleZoom],
]);
const ARROWS = new Map([
  ["ArrowUp", { down: -1, right: 0 }],
  ["ArrowDown", { down: 1, right: 0 }],
  ["ArrowLeft", { down: 0, right: -1 }],
  ["ArrowRight", { down: 0, right: 1 }],
]);

function onArrow(event) {
  const move = ARROWS.get(event.key);
  if (event.shiftKey && byId("crop")) panCrop(move);
  else if (byId("plates")) moveOnPlate(move);
  else if (move.right) stepInQueue(move.right);
  else return;
  event.preventDefault();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || shareInView(byId("site")) === 0) return;
  const key = event.key.toLowerCase();
  // The map's menus keep the focus after a choice, and would take a letter as the next choice.
  if (event.target.matches("#review select") && (DECIDING.has(key) || LOOKING.has(key))) {
    event.preventDefault();
  } else if (event.target.matches("input, select")) {
    return;
  }
  if (DECIDING.has(key) && !event.repeat) DECIDING.get(key)();
  LOOKING.get(key)?.();
  // A held key flips through the sites faster than anyone sees them.
  if (event.repeat && (LOOKING.has(key) || ARROWS.has(event.key))) startGlance();
  // Until the site is in view, the arrows scroll the page as usual.
  const isOnMap = byId("plates")?.contains(event.target);
  if (ARROWS.has(event.key) && (isSiteInView() || isOnMap)) onArrow(event);
}

export function startSiteKeys() {
  document.addEventListener("keydown", onKey);
}
