// Folds the lineages of a table whose rows are a tree. Each row has its depth in `data-depth`.

import { html } from "#dom";

const depthOf = (row) => Number(row?.dataset.depth ?? -1);
const isOpen = (row) => row.dataset.open !== "false";

function hideFolded(rows) {
  let foldedDepth = Number.POSITIVE_INFINITY;
  for (const row of rows) {
    row.hidden = depthOf(row) > foldedDepth;
    if (!row.hidden) foldedDepth = isOpen(row) ? Number.POSITIVE_INFINITY : depthOf(row);
  }
}

/** A row starts folded if its `data-open` is "false". `onToggle` gets a row's name and new state. */
export function makeFoldable(body, onToggle = () => {}) {
  const rows = [...body.rows];
  rows.forEach((row, index) => {
    const first = row.cells[0];
    first.style.setProperty("--depth", depthOf(row));
    if (depthOf(rows[index + 1]) <= depthOf(row)) return;
    const { name } = row.dataset;
    const attributes = { "aria-label": `Subtypes of ${name}`, "aria-expanded": isOpen(row) };
    const toggle = html("button", { class: "fold", ...attributes });
    toggle.onclick = () => {
      row.dataset.open = !isOpen(row);
      toggle.ariaExpanded = isOpen(row);
      hideFolded(rows);
      onToggle(name, isOpen(row));
    };
    first.prepend(toggle);
  });
  hideFolded(rows);
}

/** For the trees that the page came with. */
export function startFolding() {
  for (const table of document.querySelectorAll("#summary .tree")) makeFoldable(table.tBodies[0]);
}
