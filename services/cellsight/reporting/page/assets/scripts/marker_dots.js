// How much of each population or cluster expresses each marker gene, in the listed cells.

import { ramp, SOFT_INK } from "#colours";
import { typesChanged } from "#corrections";
import { census, clusterMarkers, expression, hasGene, knownTypes, rows } from "#data";
import { byId, svg } from "#dom";
import { figure, textWidth } from "#figure";
import { legend, markItem, scaleItem, textItem } from "#legends";
import { inTreeOrder } from "#lineages";
import { tally } from "#selection";
import { format, percent, shortened } from "#words";

const MOST_GROUPS = 40;
const CELLS_PER_GROUP = 300;
const PITCH = 22;
const radius = (share) => 10 * Math.sqrt(share);

function evenSample(items) {
  const stride = Math.ceil(items.length / CELLS_PER_GROUP);
  return items.filter((_, i) => i % stride === 0);
}

function commonestInOrder(codes) {
  const commonest = tally(codes.keys(), codes, census.typeNames).slice(0, MOST_GROUPS);
  return commonest.sort((a, b) => inTreeOrder(a.name, b.name));
}

// The choices of the figure's menu.
const SOURCES = {
  model: {
    column: census.arePopulationsTypes ? "population" : "cell_type",
    sizes: () => commonestInOrder(census.arePopulationsTypes ? census.population : census.type),
    markersOf: (name) => knownTypes.get(name)?.model_markers,
  },
  measured: {
    column: "population",
    sizes: () => commonestInOrder(census.population),
    markersOf: (name) => knownTypes.get(name)?.measured_markers,
  },
  cluster: {
    column: "cluster",
    sizes: () =>
      tally(census.cluster.keys(), census.cluster, census.clusterNames).slice(0, MOST_GROUPS),
    markersOf: (name) => clusterMarkers.get(name),
  },
};

function groupsOf({ column, sizes, markersOf }) {
  return sizes()
    .map(({ name, n }) => ({
      label: `${shortened(column === "cluster" ? `Cluster ${name}` : name, 32)} (${format(n)})`,
      markers: markersOf(name) ?? [],
      members: evenSample(rows.filter((row) => row[column] === name)),
    }))
    .filter(({ members }) => members.length);
}

/** Each group's best markers that an earlier group hasn't brought. */
function chooseGenes(groups) {
  const perGroup = groups.length > 15 ? 2 : 3;
  const chosen = [];
  for (const { markers } of groups) {
    chosen.push(
      ...markers.filter((gene) => hasGene(gene) && !chosen.includes(gene)).slice(0, perGroup),
    );
  }
  return chosen;
}

function geneColumn(gene, groups, x, top) {
  const levels = groups.map(({ members }) => members.map((row) => expression(gene, row)));
  const means = levels.map((own) => own.reduce((sum, level) => sum + level, 0) / own.length);
  const highest = Math.max(...means) || 1;
  const circles = groups.map(({ label }, i) => {
    const share = levels[i].filter(Boolean).length / levels[i].length;
    const circle = {
      cx: x,
      cy: top + PITCH * (i + 0.5),
      r: radius(share),
      fill: ramp(means[i] / highest),
    };
    return svg("circle", circle, svg("title", {}, `${gene} in ${percent(share)} of ${label}`));
  });
  const slanted = { transform: `translate(${x},${top - 6}) rotate(-55)`, "font-style": "italic" };
  return [svg("text", slanted, shortened(gene, 16)), ...circles];
}

function draw(available) {
  const menu = byId("dots-by");
  const subject = menu.selectedOptions[0].textContent;
  const groups = groupsOf(SOURCES[menu.value]);
  const genes = chooseGenes(groups);
  if (!genes.length) {
    return { content: svg("text", { y: 16 }, "No marker genes are known for these."), height: 24 };
  }
  const left = 12 + Math.max(...groups.map(({ label }) => textWidth(label)));
  const top = 14 + 0.85 * Math.max(...genes.map((gene) => textWidth(shortened(gene, 16))));
  const pitch = Math.min(Math.max((available - left - 50) / genes.length, PITCH - 2), 34);
  const width = Math.max(left + pitch * genes.length + 50, available);
  const lines = groups.flatMap(({ label }, i) => {
    const y = top + PITCH * (i + 0.5);
    return [
      svg("path", { d: `M${left} ${y}h${pitch * genes.length}`, stroke: "#edf0f3" }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, label),
    ];
  });
  const columns = genes.flatMap((gene, i) =>
    geneColumn(gene, groups, left + pitch * (i + 0.5), top),
  );
  const sizes = [0.1, 0.5, 1].map((share) =>
    markItem(
      svg("circle", { cx: radius(share), r: radius(share), fill: SOFT_INK }),
      percent(share),
      2 * radius(share),
    ),
  );
  const items = [
    textItem(`Markers ${subject}.`),
    textItem("Cells expressing:"),
    ...sizes,
    textItem("Mean level:"),
    scaleItem("0", "highest"),
  ];
  const key = legend(items, top + PITCH * groups.length + 12, available);
  return { content: [...lines, ...columns, key.node], width, height: key.bottom + 2, subject };
}

export function startMarkerDots() {
  const redraw = figure(byId("dots"), "marker genes", draw);
  byId("dots-by").onchange = redraw;
  typesChanged.listen(redraw);
}
