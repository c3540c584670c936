// Lays the pending decisions over the rows and the census, so that every view shows them at once.

import { cellAt, census, knownTypes, rowById, rows, storedCensus, storedRow } from "#data";
import { decisionsChanged, pendingDecisions } from "#decisions";
import { isSiteCall, positionsOf } from "#entries";
import { signal } from "#signal";

export const callsChanged = signal();
export const typesChanged = signal();

const SET_BY_CALLS = "occupancy occupancy_confidence needs_review qc reviewed_by".split(" ");
const SET_BY_TYPES =
  "cell_type population broad_type cell_type_confidence model_cell_type corrected_by".split(" ");

function restore(row, columns) {
  for (const column of columns) row[column] = storedRow(row)[column];
}

/** The verdict that a site has without any review, or blank where the results don't keep it. */
function unreviewedCall(stored) {
  return (stored.reviewed_by ? stored.model_occupancy : stored.occupancy) ?? "";
}

function correctCalls(decisions) {
  for (const row of rows) {
    row.pendingCall = null;
    restore(row, SET_BY_CALLS);
  }
  for (const decision of decisions) {
    const row = rowById.get(decision.entry.cell_id);
    if (!row) continue;
    const { call } = decision.entry;
    row.pendingCall = decision;
    if (!call && !row.reviewed_by) continue;
    row.occupancy = call ?? unreviewedCall(storedRow(row));
    row.occupancy_confidence = null;
    row.needs_review = "";
    row.reviewed_by = "";
    if (row.occupancy !== storedRow(row).occupancy) row.qc = "pending";
  }
}

function typeCode(name) {
  if (!census.typeNames.includes(name)) census.typeNames.push(name);
  return census.typeNames.indexOf(name);
}

function correctCensus(decisions) {
  census.type.set(storedCensus.type);
  census.population.set(storedCensus.population);
  census.pending.fill(0);
  decisions.forEach(({ entry }, index) => {
    const code = entry.cell_type === null ? null : typeCode(entry.cell_type);
    for (const cell of positionsOf(entry).map(cellAt)) {
      if (cell === null) continue;
      census.pending[cell] = index + 1;
      census.type[cell] = code ?? census.modelType[cell];
      // A person's name stands. The population of a cell that goes back is known once that is applied.
      const isAsStored = code === null && !census.corrector[cell];
      if (!census.arePopulationsTypes) continue;
      census.population[cell] = isAsStored ? storedCensus.population[cell] : census.type[cell];
    }
  });
}

function correctTypes(decisions) {
  correctCensus(decisions);
  for (const row of rows) {
    row.pendingType = decisions[census.pending[row.cell] - 1] ?? null;
    restore(row, SET_BY_TYPES);
    if (!row.pendingType) continue;
    const modelType = census.typeNames[census.modelType[row.cell]];
    row.cell_type = census.typeNames[census.type[row.cell]];
    row.population = census.typeNames[census.population[row.cell]];
    row.broad_type = knownTypes.get(row.cell_type)?.lineage;
    row.cell_type_confidence = null;
    row.model_cell_type = modelType === row.cell_type ? "" : modelType;
    row.corrected_by = "";
  }
}

function describeDecisions() {
  for (const row of rows) {
    const parts = [];
    if (row.pendingCall) parts.push(row.pendingCall.entry.call ?? "Call withdrawn");
    if (row.pendingType) parts.push(row.pendingType.entry.cell_type ?? "Type withdrawn");
    row.decision = parts.join(";");
  }
}

const keysOf = (decisions) => JSON.stringify(decisions.map(({ key }) => key));
let shownCalls = keysOf([]);
let shownTypes = keysOf([]);

// Drawing the cell types again takes a while, which a reviewer of sites shouldn't wait for.
decisionsChanged.listen(() => {
  const pending = pendingDecisions();
  const calls = pending.filter(isSiteCall);
  const types = pending.filter((decision) => !isSiteCall(decision));
  const hasNewCalls = keysOf(calls) !== shownCalls;
  const hasNewTypes = keysOf(types) !== shownTypes;
  shownCalls = keysOf(calls);
  shownTypes = keysOf(types);
  if (hasNewCalls) correctCalls(calls);
  if (hasNewTypes) correctTypes(types);
  describeDecisions();
  if (hasNewCalls) callsChanged.send();
  if (hasNewTypes) typesChanged.send();
});
