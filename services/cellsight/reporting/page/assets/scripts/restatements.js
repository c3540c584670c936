// Takes back decisions that have left the page.
//
// A downloaded decision may have been applied, which the page can't know until it is reloaded. To
// drop it from the list is not enough then: a later decision must restate what the page now shows.

import { appliedCalls, cellAt, census, rowById, storedCensus } from "#data";
import { isSiteCall, newCellType, newSiteCall, positionsOf, timeOf } from "#entries";

const NO_CALL = { call: null, boxes: null };
const outcomeOf = ({ call, boxes }) => JSON.stringify([call, boxes]);

function restatedCalls(dropped, kept) {
  const lastKept = new Map(kept.map((decision) => [decision.entry.cell_id, decision]));
  const restated = new Map();
  for (const decision of dropped) {
    const id = decision.entry.cell_id;
    const last = lastKept.get(id);
    if (!rowById.has(id) || (last && timeOf(last) > timeOf(decision))) continue;
    const shown = last?.entry ?? appliedCalls.get(id) ?? NO_CALL;
    if (outcomeOf(shown) !== outcomeOf(decision.entry)) restated.set(id, shown);
  }
  return [...restated].map(([id, { call, boxes, seen }]) =>
    newSiteCall(rowById.get(id), call, boxes, seen),
  );
}

/** The type that a person gave the cell at a position when the report was written, or null. */
function appliedType(position) {
  const cell = cellAt(position);
  return cell !== null && census.corrector[cell] ? census.typeNames[storedCensus.type[cell]] : null;
}

function restatedTypes(dropped, kept) {
  if (!dropped.length) return [];
  const lastKept = new Map();
  for (const decision of kept) {
    for (const position of positionsOf(decision.entry)) lastKept.set(position, decision);
  }
  const positionsByType = new Map();
  for (const decision of dropped) {
    for (const position of positionsOf(decision.entry)) {
      const last = lastKept.get(position);
      if (last && timeOf(last) > timeOf(decision)) continue;
      const shown = last ? last.entry.cell_type : appliedType(position);
      if (shown === decision.entry.cell_type) continue;
      positionsByType.set(shown, (positionsByType.get(shown) ?? new Set()).add(position));
    }
  }
  return [...positionsByType].map(([name, positions]) =>
    newCellType([...positions], name, "Downloaded selection"),
  );
}

const contentOf = ({ entry }) => JSON.stringify({ ...entry, at: null, reviewer: null });

/**
 * The decisions that leave the results as `kept` (oldest first) would alone, whichever of the
 * `downloaded` were applied. One that is among the `earlier` restatements keeps its time.
 */
export function restatements(downloaded, kept, earlier) {
  const keys = new Set(kept.map(({ key }) => key));
  const dropped = downloaded.filter(({ key }) => !keys.has(key));
  const isOfTypes = (decision) => !isSiteCall(decision);
  const needed = [
    ...restatedCalls(dropped.filter(isSiteCall), kept.filter(isSiteCall)),
    ...restatedTypes(dropped.filter(isOfTypes), kept.filter(isOfTypes)),
  ];
  return needed.map(
    (decision) =>
      earlier.find((old) => contentOf(old) === contentOf(decision)) ?? {
        ...decision,
        isRestatement: true,
      },
  );
}
