// The UMAP. It is coloured by a column or a gene, and selects by a click or a lasso.

import { fillColourMenu, resultSource } from "#colour_menu";
import { colouring, INK, SOFT_INK } from "#colours";
import { callsChanged, typesChanged } from "#corrections";
import { census, expression, genes, hasColumn, isBlank, rows } from "#data";
import { announce, byId, option, svg } from "#dom";
import { figure } from "#figure";
import { watchPointer } from "#lasso";
import { colouringItems, legend } from "#legends";
import { categoryLabels } from "#map_labels";
import { dots, linearScale, nearestTo } from "#plot";
import { currentSelection, select, selectionChanged, selectRegion, selectRow } from "#selection";
import { inNaturalOrder } from "#words";

const COLUMNS = (
  "population cell_type broad_type cluster sample lane cell_type_confidence confidence occupancy doublet_score " +
  "n_counts n_genes pct_mito pct_human pseudotime"
).split(" ");
const LABELLED_COLUMNS = ["population", "cell_type", "broad_type", "cluster"];
const MARGIN = 22;
const CLICK_REACH = 12;
// Categories are drawn in this many rounds, so that the last sample doesn't hide the others.
const LAYERS = 8;

const cells = rows.filter((row) => row.cell !== null);
let sources;
let redraw;
let across;
let down;

const placeOf = (row) => ({ x: across.at(census.x[row.cell]), y: down.at(census.y[row.cell]) });

function geneSource(gene) {
  return {
    name: gene,
    title: `${gene}, log(1 + counts per 10,000)`,
    blankName: "Not detected",
    valueOf: (row) => expression(gene, row) || null,
  };
}

export function colourByGene(gene) {
  sources.set("gene", geneSource(gene));
  const menu = byId("map-colour");
  menu.querySelector("[value=gene]")?.remove();
  menu.append(option("gene", gene));
  menu.value = "gene";
  byId("map-gene").value = gene;
  redraw();
}

function layers(points, colours) {
  const blank = points.filter(({ value }) => isBlank(value));
  const valued = points.filter(({ value }) => !isBlank(value));
  if (colours.range) return [blank, valued.sort((a, b) => a.value - b.value)];
  const rounds = Array.from({ length: LAYERS }, (_, layer) =>
    valued.filter((_, i) => i % LAYERS === layer),
  );
  // Every other round has the colours in the opposite order.
  return [blank, ...rounds.map((round, layer) => (layer % 2 ? round.reverse() : round))];
}

function axisNames(height) {
  return svg(
    "g",
    { fill: SOFT_INK, "font-size": 10 },
    svg("path", { d: `M14 ${height - 62}v48h48`, fill: "none", stroke: "#aab3bf" }),
    svg("text", { x: 16, y: height - 2 }, "UMAP 1"),
    svg("text", { transform: `translate(10,${height - 16}) rotate(-90)` }, "UMAP 2"),
  );
}

/** Fades all but the selected cells, or rings the only one. A saved figure has neither. */
function highlight(points, diameter, width, height) {
  const selected = new Set(currentSelection()?.cells);
  const own = points.filter(({ row }) => selected.has(row.cell));
  const group = svg("g", { class: "screen-only" });
  if (own.length === 1) {
    const ring = { cx: own[0].x, cy: own[0].y, r: 8, fill: "none", stroke: INK, "stroke-width": 2 };
    group.append(svg("circle", ring));
  } else if (own.length) {
    group.append(
      svg("rect", { width, height, fill: "#ffffff", opacity: 0.8 }),
      dots(own, diameter),
    );
  }
  return group;
}

function draw(width) {
  const height = Math.round(Math.min(0.8 * width, 500));
  across = linearScale(0, census.extent, MARGIN, width - MARGIN);
  down = linearScale(0, census.extent, height - MARGIN, MARGIN / 2);
  const source = sources.get(byId("map-colour").value);
  const values = cells.map(source.valueOf);
  const colours = colouring(values, source);
  const points = cells.map((row, i) => ({
    ...placeOf(row),
    row,
    value: values[i],
    colour: colours.of(values[i]),
  }));
  const diameter = Math.max(2.4, 6.5 - Math.sqrt(cells.length) / 25);
  const key = legend(colouringItems(colours), height + 8, width);
  const content = [
    ...layers(points, colours).map((layer) => dots(layer, diameter)),
    highlight(points, diameter, width, height),
    LABELLED_COLUMNS.includes(source.column) ? categoryLabels(points, width) : null,
    axisNames(height),
    key.node,
  ];
  return { content, height: key.bottom, subject: `by ${source.name ?? source.title}` };
}

function selectNearest(point) {
  const places = cells.map((row) => ({ ...placeOf(row), row }));
  const nearest = nearestTo(point, places, CLICK_REACH);
  select(nearest && selectRow(nearest.row));
}

function selectLassoed(outline) {
  if (!census.hasAllPlaces) {
    announce("This run is too large for the lasso. Select a cluster or a type instead.");
    return;
  }
  const toX = linearScale(across.start, across.end, 0, census.extent);
  const toY = linearScale(down.start, down.end, 0, census.extent);
  const region = selectRegion(outline.map(({ x, y }) => ({ x: toX.at(x), y: toY.at(y) })));
  select(region.cells.length ? region : null);
}

function onGeneTyped({ target }) {
  const typed = target.value.trim();
  const gene = genes.find((name) => name.toLowerCase() === typed.toLowerCase());
  if (gene) colourByGene(gene);
  else if (typed)
    announce(`The report holds only marker genes, and not ${typed}. cells.h5ad has all.`);
}

export function startCellMap() {
  const menu = byId("map-colour");
  sources = fillColourMenu(menu, COLUMNS);
  byId("gene-names").append(...[...genes].sort(inNaturalOrder).map((gene) => option(gene, "")));
  redraw = figure(byId("map"), "UMAP", draw);
  menu.onchange = () => {
    if (menu.value !== "gene") byId("map-gene").value = "";
    redraw();
  };
  byId("map-gene").onchange = onGeneTyped;
  watchPointer(byId("map").querySelector(".frame"), byId("lasso"), {
    onClick: selectNearest,
    onLasso: selectLassoed,
  });
  selectionChanged.listen(redraw);
  callsChanged.listen(() => menu.value === "occupancy" && redraw());
  typesChanged.listen(() => {
    // A run without an annotator has types to show only once a person has given some.
    if (!hasColumn("cell_type") && !sources.has("cell_type")) {
      sources.set("cell_type", resultSource("cell_type"));
      menu.prepend(option("cell_type", "Cell type"));
    }
    redraw();
  });
}
