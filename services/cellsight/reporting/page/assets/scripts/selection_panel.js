// The panel that describes the selected cells, and gives them a type.

import { cellDetails, markerButtons } from "#cell_details";
import { typeColour } from "#colours";
import { callsChanged, typesChanged } from "#corrections";
import { census, data, knownTypes } from "#data";
import { add } from "#decisions";
import { announce, byId, html, link, onSingleClick, option, swatch } from "#dom";
import { newCellType } from "#entries";
import { lineages } from "#lineages";
import {
  currentSelection,
  select,
  selectCluster,
  selectionChanged,
  selectType,
  tallyTypes,
} from "#selection";
import { listSelection } from "#table";
import { counted, format, percent, UNKNOWN } from "#words";

const TYPES_SHOWN = 5;
const choices = new Map();

function fillSelectionMenu() {
  choices.clear();
  const group = (label, prefix, names, title, make) => {
    const options = names.map((name) => {
      choices.set(`${prefix}:${name}`, () => make(name));
      return option(`${prefix}:${name}`, title(name));
    });
    return names.length ? html("optgroup", { label }, options) : "";
  };
  const depths = new Map(lineages().map(({ name, depth }) => [name, depth]));
  const indented = (name) => "\u2003".repeat(depths.get(name)) + name;
  byId("select-group").replaceChildren(
    option("", "a cluster, a type or a lineage…"),
    group(
      "Clusters",
      "cluster",
      census.clusterNames.filter(Boolean),
      (name) => `Cluster ${name}`,
      selectCluster,
    ),
    group("Cell types", "type", [...depths.keys()], indented, selectType),
  );
}

const typeNames = () =>
  new Set([...census.typeNames.filter(Boolean), ...knownTypes.keys(), UNKNOWN]);

function fillTypeList() {
  const options = [...typeNames()].map((name) =>
    html("option", { value: name, label: knownTypes.get(name)?.path ?? null }),
  );
  byId("type-names").replaceChildren(...options);
}

const markerList = (title, markers = []) =>
  markers.length ? [html("h4", {}, title), markerButtons(markers)] : [];

function groupDetails({ cells, modelMarkers, measuredMarkers }) {
  const types = tallyTypes(cells);
  const lines = types
    .slice(0, TYPES_SHOWN)
    .map(({ name, n }) =>
      html(
        "tr",
        {},
        html("th", { scope: "row" }, swatch(typeColour(name)), name),
        html("td", { class: "number" }, format(n)),
        html("td", { class: "number" }, percent(n / cells.length)),
      ),
    );
  const nOthers = types.length - TYPES_SHOWN;
  return [
    html("table", { class: "lined" }, lines),
    nOthers > 0 ? html("p", { class: "note" }, `And ${counted(nOthers, "other type")}.`) : "",
    ...markerList("The model's markers", modelMarkers),
    ...markerList("Markers measured in these cells", measuredMarkers),
    html("p", {}, link("List these cells in the table", listSelection)),
  ];
}

function whyNotNamed({ row, cells }) {
  if (row && !cells.length) return "Only a cell that passes QC has a type.";
  if (!row && !census.isWhole) {
    return "This run is too large to name groups here. Apply a table of cell_id and cell_type instead.";
  }
  return "";
}

const hasPersonsType = (cell) =>
  census.type[cell] !== census.modelType[cell] || (census.corrector[cell] && !census.pending[cell]);

function draw() {
  const selection = currentSelection();
  byId("select-group").value = choices.has(selection?.key) ? selection.key : "";
  byId("nothing-selected").hidden = selection !== null;
  byId("selected").hidden = selection === null;
  if (!selection) return;
  const { title, row, cells } = selection;
  byId("selection-name").textContent = row ? title : `${title}: ${counted(cells.length, "cell")}`;
  byId("not-named").textContent = whyNotNamed(selection);
  byId("naming").hidden = Boolean(whyNotNamed(selection)) || !data.review.type_subject;
  byId("to-model").hidden = !cells.some(hasPersonsType);
  byId("selection-details").replaceChildren(...(row ? cellDetails(row) : groupDetails(selection)));
}

function giveType(name) {
  const { title, cells } = currentSelection();
  const positions = cells.map((cell) => census.positions[cell]);
  add([newCellType(positions, name, title)]);
  announce(`${counted(cells.length, "cell")}: ${name ?? "back to the model's type"}.`);
}

function onSubmit(event) {
  event.preventDefault();
  const typed = byId("type-name")
    .value.replace(/[\p{Cc}\s]+/gu, " ")
    .trim();
  if (!typed) return;
  // "nk" means NK, and not a second type beside it.
  const names = [...typeNames()];
  const alike = names.find((name) => name.toLowerCase() === typed.toLowerCase());
  giveType(names.includes(typed) ? typed : (alike ?? typed));
  byId("type-name").value = "";
}

export function startSelectionPanel() {
  byId("select-group").onchange = ({ target }) => select(choices.get(target.value)?.() ?? null);
  byId("naming").onsubmit = onSubmit;
  byId("to-model").onclick = onSingleClick(() => {
    giveType(null);
    byId("type-name").focus();
  });
  byId("clear-selection").onclick = () => {
    select(null);
    byId("select-group").focus();
  };
  const refresh = () => {
    fillSelectionMenu();
    fillTypeList();
    draw();
  };
  typesChanged.listen(refresh);
  callsChanged.listen(draw);
  selectionChanged.listen(() => {
    draw();
    // The clusters below the panel may have been scrolled to.
    byId("selection").parentElement.scrollTop = 0;
  });
  refresh();
}
