// The boxes around a site's cells, and the calls that go with them.
// A box is its left, top, right and bottom in the crop's pixels.

import { appliedCalls, crops, data } from "#data";
import { add, allDecisions } from "#decisions";
import { newSiteCall } from "#entries";

const detected = new Map(Object.entries(data.boxes));

const callFor = (boxes) => ["Missing", "Singlet", "Doublet"][Math.min(boxes.length, 2)];

/** The last boxes that anyone drew. A call of Missing doesn't erase them, so another can have them. */
function lastBoxes(row) {
  const applied = appliedCalls.get(row.cell_id)?.boxes ?? [];
  const modelled = detected.get(row.cell_id)?.counted ?? [];
  let boxes = applied.length ? applied : modelled;
  for (const { entry } of allDecisions()) {
    if (entry.cell_id !== row.cell_id) continue;
    if (entry.call === null) boxes = modelled;
    else if (entry.boxes?.length) boxes = entry.boxes;
  }
  return boxes;
}

/** The call that a person gave a site and hasn't withdrawn, whether it was applied or not. */
export const personsCall = (row) => (row.pendingCall?.entry ?? appliedCalls.get(row.cell_id))?.call;

/** The boxes that are `counted` as cells, and the `uncounted` ones that a click would count. */
export function boxesOf(row) {
  const last = lastBoxes(row);
  if (personsCall(row) === "Missing") return { counted: [], uncounted: last };
  const weak = detected.get(row.cell_id)?.uncounted ?? [];
  const isCounted = (box) => last.some((other) => String(other) === String(box));
  return { counted: last, uncounted: weak.filter((box) => !isCounted(box)) };
}

export function decideByBoxes(row, boxes) {
  add([newSiteCall(row, callFor(boxes), boxes)]);
}

/** The boxes are stored only if they show the call, since a detector may be trained on them. */
export function decideCall(row, call) {
  const boxes = call === "Missing" ? [] : lastBoxes(row);
  const showsCall = crops.has(row.cell_id) && callFor(boxes) === call;
  add([newSiteCall(row, call, showsCall ? boxes : null)]);
}
