// The table of the listed rows, which sorts, filters by column and opens a row.

import { callsChanged, typesChanged } from "#corrections";
import { crops, data, hasColumn, isBlank, rows } from "#data";
import { byId, html, link } from "#dom";
import { cellText } from "#facts";
import { filterFor, isNumeric } from "#filters";
import { currentSelection, openSelection, selectionChanged, selectRow } from "#selection";
import { openSite } from "#sites";
import { counted, format, inNaturalOrder, TITLES } from "#words";

const PAGE_ROWS = 15;
const COLUMNS = (
  "cell_id sample lane plate_id image_call occupancy qc cell_type cell_type_confidence population cluster " +
  "n_counts n_genes pct_mito pct_human pct_mouse doublet_score needs_review decision"
).split(" ");

function isShown(column) {
  if (column === "decision") return byId("decisions") !== null;
  // Cells can be given types also where no model has.
  if (column === "cell_type") return byId("selection") !== null;
  return hasColumn(column);
}

const columns = COLUMNS.filter(isShown).map((name) => ({
  name,
  kind: isNumeric(name) ? "number" : null,
  filter: filterFor(name),
  heading: null,
}));
let sorted = null;
let direction = 1;
let page = 0;

function compareRows(first, second) {
  const a = first[sorted.name];
  const b = second[sorted.name];
  if (isBlank(a) || isBlank(b)) return isBlank(a) - isBlank(b);
  return direction * (sorted.kind === "number" ? a - b : inNaturalOrder(a, b));
}

function keptRows() {
  const tests = columns.filter(({ filter }) => filter.isSet()).map(({ filter }) => filter.keeps);
  if (byId("only-selected")?.checked) {
    const selected = new Set(currentSelection().cells);
    tests.push((row) => selected.has(row.cell) || row === currentSelection().row);
  }
  const kept = rows.filter((row) => tests.every((keeps) => keeps(row)));
  return sorted ? kept.sort(compareRows) : kept;
}

function idCell(row) {
  const isSiteFirst = crops.size > 0 || !byId("selection");
  if (isSiteFirst && byId("site")) return link(row.cell_id, () => openSite(row));
  if (byId("selection")) return link(row.cell_id, () => openSelection(selectRow(row)));
  return row.cell_id;
}

function line(row) {
  const cells = columns.map(({ name, kind }) =>
    html("td", { class: kind }, name === "cell_id" ? idCell(row) : cellText(row, name)),
  );
  return html("tr", { class: row.decision ? "decided" : null }, cells);
}

function status(nKept, nPages) {
  const isPartial = rows.length < data.n_barcodes;
  if (nKept) {
    return `Page ${page + 1} of ${format(nPages)}, ${counted(nKept, isPartial ? "listed row" : "row")}`;
  }
  if (!isPartial) return "No row of this run matches.";
  return (
    `That isn't listed here, but may be in the run: this page lists ${format(rows.length)} ` +
    `of its ${format(data.n_barcodes)} rows. Look in cells.csv.`
  );
}

function draw() {
  const kept = keptRows();
  const nPages = Math.max(Math.ceil(kept.length / PAGE_ROWS), 1);
  page = Math.min(Math.max(page, 0), nPages - 1);
  byId("rows").replaceChildren(...kept.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map(line));
  byId("page").textContent = status(kept.length, nPages);
}

function drawFromStart() {
  page = 0;
  draw();
}

function sortBy(column) {
  direction = sorted === column ? -direction : 1;
  sorted = column;
  for (const { heading } of columns) heading.ariaSort = null;
  column.heading.ariaSort = direction > 0 ? "ascending" : "descending";
  drawFromStart();
}

function clearFilters() {
  for (const { filter } of columns) {
    filter.control.value = "";
    filter.control.ariaInvalid = null;
  }
  if (byId("only-selected")) byId("only-selected").checked = false;
  drawFromStart();
}

export function listSelection() {
  clearFilters();
  byId("only-selected").checked = true;
  drawFromStart();
  byId("table").scrollIntoView();
  byId("only-selected").focus({ preventScroll: true });
}

function followSelection(selection) {
  const box = byId("only-selected");
  box.disabled = !selection;
  // Opening one of the listed cells would otherwise leave it alone in the table.
  if (!selection || selection.row) box.checked = false;
  draw();
}

export function startTable() {
  for (const column of columns) {
    column.heading = html(
      "th",
      { class: column.kind },
      link(TITLES[column.name], () => sortBy(column)),
    );
    column.filter.control.addEventListener("input", drawFromStart);
  }
  const controls = columns.map(({ filter, kind }) => html("td", { class: kind }, filter.control));
  byId("table-head").append(
    html(
      "tr",
      {},
      columns.map(({ heading }) => heading),
    ),
    html("tr", { class: "filters" }, controls),
  );
  const turn = (step) => () => {
    page += step;
    draw();
  };
  byId("page-back").onclick = turn(-1);
  byId("page-on").onclick = turn(1);
  byId("clear-filters").onclick = clearFilters;
  byId("only-selected")?.addEventListener("change", drawFromStart);
  selectionChanged.listen(followSelection);
  const refresh = () => {
    for (const { filter } of columns) filter.refresh?.();
    draw();
  };
  callsChanged.listen(refresh);
  typesChanged.listen(refresh);
  refresh();
}
