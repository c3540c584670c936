// One population's differential expression: its plot, its top genes, and a search for any gene.
// Without replicates there are no p-values, so fold changes are drawn against mean counts.

import { INK, SOFT_INK } from "#colours";
import { data } from "#data";
import { byId, html, option, pointIn, svg } from "#dom";
import { figure, textWidth } from "#figure";
import { colourItem, legend, textItem } from "#legends";
import {
  bottomAxis,
  dots,
  leftAxis,
  linearScale,
  logTicks,
  nearestTo,
  pointLabel,
  roundTicks,
  spacedLabels,
} from "#plot";
import { format, LEAST_P, pText } from "#words";

const HIGHER = "#d55e00";
const LOWER = "#0072b2";
const NEITHER = "#c3cad3";
// The highest points of each side are named, and the first of the top genes.
const NAMED_ON_A_SIDE = 8;
const TOP_NAMED = 6;
const HOVER_REACH = 10;
const LEFT = 54;
const BASELINE = 360;

const { comparisons, gene_names: geneNames } = data.expression;
let comparison;
let points = [];

function chooseComparison() {
  const chosen = comparisons[byId("comparison").value];
  const { gene, log2_fold_change: fold, p_adjusted: p, base_mean: mean, why } = chosen.genes;
  const genes = gene.map((index, i) => ({
    name: geneNames[index],
    fold: fold[i],
    p: p[i],
    mean: mean[i],
    why: why[i],
  }));
  comparison = { ...chosen, genes };
}

const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const sideColour = (fold) => (fold > 0 ? HIGHER : LOWER);

// A plot has `points`, the most telling first, with the `guides` and the legend's `items`.

function volcanoPlot({ genes, group, against }, width) {
  const tested = genes.filter(({ p }) => p !== null).sort((a, b) => a.p - b.p);
  const evidence = ({ p }) => -Math.log10(Math.max(p, LEAST_P));
  const reach = 1.1 * Math.max(largest(tested.map(({ fold }) => Math.abs(fold))), 1);
  const across = linearScale(-reach, reach, LEFT, width - 16);
  const up = linearScale(0, 1.08 * Math.max(largest(tested.map(evidence)), 2), BASELINE, 26);
  const threshold = `M${LEFT} ${up.at(evidence({ p: data.significance }))}H${across.end}`;
  return {
    points: tested.map((gene) => ({
      gene,
      x: across.at(gene.fold),
      y: up.at(evidence(gene)),
      colour: gene.p < data.significance ? sideColour(gene.fold) : NEITHER,
    })),
    guides: [
      svg("path", { d: threshold, stroke: SOFT_INK, "stroke-dasharray": "3 4" }),
      bottomAxis(across, BASELINE, roundTicks(across, 7), "log2 fold change"),
      leftAxis(up, LEFT, roundTicks(up), "−log10 adjusted p"),
    ],
    items: [
      colourItem(HIGHER, `Higher in ${group}`),
      colourItem(LOWER, `Higher in ${against}`),
      colourItem(NEITHER, `Adjusted p of ${data.significance} or more`),
    ],
  };
}

function foldChangePlot({ genes: allGenes, group, against }, width) {
  const genes = allGenes.filter(({ why }) => !why);
  const level = ({ mean }) => Math.log10(Math.max(mean, 0.01));
  const levels = genes.map(level);
  const reach = 1.1 * Math.max(largest(genes.map(({ fold }) => Math.abs(fold))), 1);
  const across = linearScale(Math.min(...levels, 1), largest(levels) + 0.2, LEFT, width - 16);
  const up = linearScale(-reach, reach, BASELINE, 26);
  return {
    points: genes.map((gene) => ({
      gene,
      x: across.at(level(gene)),
      y: up.at(gene.fold),
      colour: Math.abs(gene.fold) >= 1 ? sideColour(gene.fold) : NEITHER,
    })),
    guides: [
      bottomAxis(across, BASELINE, logTicks(across), "Mean normalised counts (log scale)"),
      leftAxis(up, LEFT, roundTicks(up, 7), "log2 fold change"),
    ],
    items: [
      colourItem(HIGHER, `Twice as high in ${group}`),
      colourItem(LOWER, `Twice as high in ${against}`),
      textItem("Not tested"),
    ],
  };
}

const nameLabel = (point) => pointLabel(point.gene.name, point, 4);
const ring = ({ x, y }) => svg("circle", { cx: x, cy: y, r: 6, fill: "none", stroke: INK });

function searchedGene() {
  const typed = byId("volcano-gene").value.trim().toLowerCase();
  return comparison.genes.find(({ name }) => name.toLowerCase() === typed);
}

function draw(width) {
  const plot = (comparison.is_tested ? volcanoPlot : foldChangePlot)(comparison, width);
  points = plot.points;
  const ofColour = (wanted) => points.filter(({ colour }) => colour === wanted);
  const searched = searchedGene();
  const found = points.filter(({ gene }) => gene === searched);
  const sides = [HIGHER, LOWER].map(ofColour);
  const top = new Set(comparison.top.slice(0, TOP_NAMED));
  const named = new Set([
    ...found,
    ...sides.flatMap((side) => side.slice(0, NAMED_ON_A_SIDE)),
    ...points.filter(({ gene }) => top.has(gene.name)),
  ]);
  const key = legend(plot.items, BASELINE + 42, width);
  const content = [
    svg("text", { x: LEFT, y: 13, "font-weight": 600 }, comparison.title),
    dots(ofColour(NEITHER), 4),
    dots(sides.flat(), 5),
    ...plot.guides,
    ...found.map(ring),
    spacedLabels([...named].map(nameLabel), width, { "font-style": "italic", "font-size": 11 }),
    key.node,
    svg("g", { class: "screen-only hovered" }),
  ];
  return { content, height: key.bottom, subject: `in ${comparison.title}` };
}

function geneText({ name, fold, p, mean, why }) {
  const change = `${name}: log2 fold change ${fold.toFixed(2)}`;
  if (p !== null) return `${change}, adjusted p ${pText(p)}`;
  return why ? `${change}, not tested: ${why}` : `${change}, mean counts ${format(mean)}`;
}

function onHover(event) {
  const picture = byId("volcano").querySelector("svg");
  const point = nearestTo(pointIn(picture, event), points, HOVER_REACH);
  const hovered = picture.querySelector(".hovered");
  hovered.replaceChildren();
  if (!point) return;
  const text = geneText(point.gene);
  const width = textWidth(text) + 12;
  const x = Math.max(Math.min(point.x - width / 2, picture.clientWidth - width), 0);
  hovered.append(
    ring(point),
    svg("rect", { x, y: point.y + 10, width, height: 22, rx: 4, fill: INK }),
    svg("text", { x: x + 6, y: point.y + 25, fill: "#ffffff" }, text),
  );
}

function searchResult() {
  const typed = byId("volcano-gene").value.trim();
  const gene = searchedGene();
  if (gene || !typed) return gene ? geneText(gene) : "";
  return comparison.genes.length < comparison.n_genes
    ? `${typed} isn't among the genes that this page holds. differential.csv has all.`
    : `${typed} isn't among the genes that were compared in these cells.`;
}

/** The names that start as typed. A list of every gene would make the field slow. */
function suggestGenes() {
  const typed = byId("volcano-gene").value.trim().toLowerCase();
  const fitting = comparison.genes.filter(({ name }) => name.toLowerCase().startsWith(typed));
  byId("volcano-genes").replaceChildren(
    ...fitting.slice(0, 20).map(({ name }) => option(name, "")),
  );
}

function drawTopGenes() {
  const { genes, top, is_tested: isTested } = comparison;
  const number = (tag, text) => html(tag, { class: "number" }, text);
  const lines = top
    .map((wanted) => genes.find(({ name }) => name === wanted))
    .map(({ name, fold, p, mean }) =>
      html(
        "tr",
        {},
        html("td", { class: "gene" }, name),
        number("td", fold.toFixed(2)),
        number("td", isTested ? pText(p) : format(mean)),
      ),
    );
  const titles = [
    html("th", {}, isTested ? "Top genes" : "Largest changes"),
    number("th", "log2 fold change"),
    number("th", isTested ? "Adjusted p" : "Mean counts"),
  ];
  const none = html("tr", {}, html("td", { colspan: 3 }, "No gene differs significantly."));
  byId("top-genes").replaceChildren(
    html("thead", {}, html("tr", {}, titles)),
    html("tbody", {}, lines.length ? lines : none),
  );
  const { n_genes: nGenes, n_set_aside: nSetAside } = comparison;
  const setAside = ` ${format(nSetAside)} of them are not drawn, as ambient RNA, one replicate or a few cells explain them.`;
  byId("genes-compared").textContent =
    `${format(nGenes)} genes were compared.${nSetAside ? setAside : ""}`;
}

export function startVolcano() {
  const menu = byId("comparison");
  chooseComparison();
  const redraw = figure(byId("volcano"), "differential expression", draw);
  const search = () => {
    redraw();
    suggestGenes();
    byId("volcano-found").textContent = searchResult();
  };
  byId("volcano-gene").oninput = search;
  // A finger has no hover, so it asks by a tap.
  byId("volcano").onpointermove = onHover;
  byId("volcano").onpointerdown = onHover;
  menu.onchange = () => {
    chooseComparison();
    search();
    drawTopGenes();
  };
  for (const button of document.querySelectorAll("[data-comparison]")) {
    button.onclick = () => {
      menu.value = button.dataset.comparison;
      menu.onchange();
      menu.scrollIntoView();
      menu.focus();
    };
  }
  drawTopGenes();
}
