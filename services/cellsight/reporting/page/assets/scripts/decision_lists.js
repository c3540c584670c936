// The lists of the decisions that wait to be applied, and of those that the results have.

import { appliedCalls, census, rowById, storedCensus } from "#data";
import { add, decisionsChanged, pendingDecisions, withdraw } from "#decisions";
import { announce, byId, html, link, onSingleClick } from "#dom";
import { isSiteCall, newCellType, newSiteCall } from "#entries";
import { counted } from "#words";

export const targetOf = (decision) =>
  isSiteCall(decision)
    ? decision.entry.cell_id
    : `${decision.what} (${counted(decision.nCells, "cell")})`;

const timeText = (at) => (at ? new Date(at).toLocaleString() : "");

function withdrawButton(label, action) {
  const button = link(
    "Withdraw",
    onSingleClick(() => {
      action();
      byId("decisions").focus({ preventScroll: true });
    }),
  );
  button.ariaLabel = `Withdraw ${label}`;
  return button;
}

function line(target, ...contents) {
  const cells = contents.map((content) => html("td", {}, content));
  return html("tr", {}, html("th", { scope: "row" }, target), cells);
}

function pendingLine(decision) {
  const { call, cell_type: cellType, reviewer, at } = decision.entry;
  const target = targetOf(decision);
  const action = decision.isRestatement
    ? "Takes back what was downloaded"
    : withdrawButton(`the decision on ${target}`, () => withdraw(decision));
  const outcome = call ?? cellType ?? "Back to the model's word";
  return line(target, outcome, reviewer, timeText(at), action);
}

function appliedCallLine([id, { call, reviewer, at }]) {
  const row = rowById.get(id);
  let action = "";
  if (row?.pendingCall) action = "Changed above";
  else if (row) {
    action = withdrawButton(`the applied call of ${id}`, () => add([newSiteCall(row, null, null)]));
  }
  return line(id, call, reviewer, timeText(at), action);
}

/** The census's cells that one person gave one type, for each such pair. */
function appliedTypes() {
  const groups = new Map();
  census.corrector.forEach((corrector, cell) => {
    if (!corrector) return;
    const type = storedCensus.type[cell];
    const key = `${corrector} ${type}`;
    if (!groups.has(key)) {
      const reviewer = census.correctorNames[corrector];
      groups.set(key, { name: census.typeNames[type], reviewer, cells: [] });
    }
    groups.get(key).cells.push(cell);
  });
  return [...groups.values()];
}

function appliedTypeLine({ name, reviewer, cells }) {
  const unchanged = cells.filter((cell) => !census.pending[cell]);
  const positions = unchanged.map((cell) => census.positions[cell]);
  const action = unchanged.length
    ? withdrawButton(`the applied type ${name}`, () => add([newCellType(positions, null, name)]))
    : "Changed above";
  return line(counted(cells.length, "cell"), name, reviewer, "", action);
}

export function startDecisionLists() {
  const types = appliedTypes();
  let nRestatements = null;
  decisionsChanged.listen(() => {
    const pending = pendingDecisions().reverse();
    byId("no-decisions").hidden = pending.length > 0;
    byId("decision-table").hidden = !pending.length;
    byId("decision-rows").replaceChildren(...pending.map(pendingLine));
    const applied = [...types.map(appliedTypeLine), ...[...appliedCalls].map(appliedCallLine)];
    byId("applied").hidden = !applied.length;
    byId("applied-rows").replaceChildren(...applied);

    const nBefore = nRestatements;
    nRestatements = pending.filter(({ isRestatement }) => isRestatement).length;
    if (nBefore !== null && nRestatements > nBefore) {
      // After the message of the button that caused it.
      queueMicrotask(() =>
        announce("That was downloaded already. Download and apply again to take it back."),
      );
    }
  });
}
