// The tree of cell types and the table of clusters, over all the cells that pass QC.

import { typeColour } from "#colours";
import { typesChanged } from "#corrections";
import { census, clusterMarkers, data, knownTypes } from "#data";
import { byId, html, link, swatch } from "#dom";
import { makeFoldable } from "#folding";
import { lineages, populationNames } from "#lineages";
import { openSelection, selectCluster, selectType, tallyPopulations } from "#selection";
import { format, percent } from "#words";

const MARKERS_SHOWN = 5;
// A type that is less of a cluster than this isn't named for it.
const NOTABLE_SHARE = 0.1;

/** Columns have a `title` and `cellOf(item)`, and are left out if they are blank throughout. */
function fillTable(table, items, columns) {
  const filled = columns.filter(({ cellOf }) => items.some((item) => cellOf(item)));
  const line = (tag, contentOf) =>
    html(
      "tr",
      {},
      filled.map((column) => html(tag, { class: column.kind ?? null }, contentOf(column) ?? "")),
    );
  table.replaceChildren(
    html(
      "thead",
      {},
      line("th", ({ title }) => title),
    ),
    html(
      "tbody",
      {},
      items.map((item) => line("td", ({ cellOf }) => cellOf(item))),
    ),
  );
}

// What the reader has folded or opened, which outlasts a new name for some cells.
const openByName = new Map();

/** The tree starts open down to the populations. */
function foldTypes(types) {
  const body = byId("type-table").tBodies[0];
  const populations = populationNames();
  types.forEach(({ name, depth }, index) => {
    const open = openByName.get(name) ?? !populations.has(name);
    Object.assign(body.rows[index].dataset, { name, depth, open });
    body.rows[index].classList.toggle("lineage", types[index + 1]?.depth > depth);
  });
  makeFoldable(body, (name, isOpen) => openByName.set(name, isOpen));
}

function drawTypes() {
  const types = lineages().map((type) => ({ ...knownTypes.get(type.name), ...type }));
  const total = census.positions.length;
  const most = Math.max(...types.map(({ n }) => n));
  const bar = ({ name, n }) =>
    html("div", {
      class: "bar",
      style: `width:${(100 * n) / most}%;background:${typeColour(name)}`,
    });
  const isFlat = types.every(({ depth }) => depth === 0);
  const hasFinerTypes = isFlat && types.some(({ name, lineage }) => lineage && lineage !== name);
  const hasBroaderNames = types.some(({ n, nNamed }) => nNamed && nNamed < n);
  byId("composition").hidden = !types.length;
  byId("named-note").hidden = !hasBroaderNames;
  fillTable(byId("type-table"), types, [
    {
      title: "Type",
      cellOf: ({ name }) => [
        swatch(typeColour(name)),
        link(name, () => openSelection(selectType(name))),
      ],
    },
    { title: "Broad type", cellOf: ({ lineage }) => (hasFinerTypes ? lineage : "") },
    { title: "Cells", kind: "number", cellOf: ({ n }) => format(n) },
    { title: "Share", kind: "number", cellOf: ({ n }) => percent(n / total, 1) },
    { title: "", kind: "bars", cellOf: bar },
    {
      title: "Named so",
      kind: "number",
      cellOf: ({ nNamed }) => (hasBroaderNames && nNamed ? format(nNamed) : ""),
    },
    {
      title: data.is_calibrated ? "Median confidence" : "Median score",
      kind: "number",
      cellOf: ({ confidence }) => confidence?.toFixed(2),
    },
    { title: "Learned from", cellOf: (type) => type.learned_from },
    { title: "Scored on an unseen study", cellOf: (type) => type.scored },
  ]);
  foldTypes(types);
}

function drawClusters() {
  const members = census.clusterNames.map(() => []);
  census.cluster.forEach((code, cell) => {
    members[code].push(cell);
  });
  const clusters = census.clusterNames
    .map((name, code) => ({ name, cells: members[code] }))
    .filter(({ name }) => name);
  const mostly = ({ cells }) =>
    tallyPopulations(cells)
      .filter(({ n }, rank) => rank === 0 || n >= NOTABLE_SHARE * cells.length)
      .map(({ name, n }) => `${name} ${percent(n / cells.length)}`)
      .join(", ");
  const markers = ({ name }) =>
    html("i", {}, clusterMarkers.get(name)?.slice(0, MARKERS_SHOWN).join(", ") ?? "");
  fillTable(byId("cluster-table"), clusters, [
    {
      title: "Cluster",
      cellOf: ({ name }) => link(`Cluster ${name}`, () => openSelection(selectCluster(name))),
    },
    { title: "Cells", kind: "number", cellOf: ({ cells }) => format(cells.length) },
    {
      title: "Populations and measured markers",
      cellOf: (cluster) => [mostly(cluster), markers(cluster)],
    },
  ]);
}

export function startComposition() {
  const draw = () => {
    drawTypes();
    if (byId("cluster-table")) drawClusters();
  };
  typesChanged.listen(draw);
  draw();
}
