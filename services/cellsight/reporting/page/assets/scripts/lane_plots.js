// A lane's barcode rank plot, and how well each of its tags parts its sample from the others.

import { ramp } from "#colours";
import { data } from "#data";
import { byId, svg } from "#dom";
import { figure } from "#figure";
import { colourItem, legend, scaleItem, textItem } from "#legends";
import { bottomAxis, leftAxis, linearScale, panels } from "#plot";
import { counted, format, shortened } from "#words";

const OWN = "#0072b2";
const OTHERS = "#aab3bf";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

/** For a scale of log10 values from 0. */
function decadeTicks({ high }) {
  const tick = (_, power) => ({ value: power, label: COMPACT.format(10 ** power) });
  return Array.from({ length: Math.floor(high) + 1 }, tick);
}

function drawRanks({ ranks, totals, cell_shares: cellShares }, width) {
  const left = 54;
  const baseline = 260;
  const across = linearScale(0, Math.log10(ranks.at(-1)), left, width - 20);
  const up = linearScale(0, Math.log10(totals[0]), baseline, 10);
  const places = ranks.map(
    (rank, i) => `${across.at(Math.log10(rank))} ${up.at(Math.log10(Math.max(totals[i], 1)))}`,
  );
  const segments = places
    .slice(1)
    .map((place, i) => svg("path", { d: `M${places[i]}L${place}`, stroke: ramp(cellShares[i]) }));
  const key = legend(
    [textItem("Called as cells:"), scaleItem("none", "all")],
    baseline + 42,
    width,
  );
  const content = [
    bottomAxis(across, baseline, decadeTicks(across), "Barcodes, largest first (log scale)"),
    leftAxis(up, left, decadeTicks(up), "Counts (log scale)"),
    svg("g", { "stroke-width": 3.5, "stroke-linecap": "round" }, segments),
    key.node,
  ];
  return { content, height: key.bottom };
}

/** Each histogram has its own height, since a tag's cells are a small part of the lane. */
function tagPanel(tag, width, nBins) {
  const baseline = 100;
  const across = linearScale(0, nBins / data.tag_bins_per_decade, 8, width - 24);
  const binWidth = (across.end - across.start) / nBins;
  const area = (counts, fill) => {
    const up = linearScale(0, Math.max(...counts), baseline, 38);
    const steps = counts.map((count) => `V${up.at(count)}h${binWidth}`).join("");
    return svg("path", {
      d: `M${across.start} ${baseline}${steps}V${baseline}z`,
      fill,
      opacity: 0.7,
    });
  };
  const outcome = tag.failed
    ? "Failed, and takes no cells"
    : `${counted(tag.n_cells, "cell")}, median ${format(tag.median_in_own) || "none"} against ${format(tag.median_in_others) || "none"}`;
  const title = tag.name === tag.sample ? tag.name : `${tag.sample} (${tag.name})`;
  return [
    svg("text", { x: 8, y: 14, "font-weight": 600 }, shortened(title, Math.floor(width / 8))),
    svg("text", { x: 8, y: 29, "font-size": 11, fill: tag.failed ? "#b3261e" : null }, outcome),
    area(tag.in_others, OTHERS),
    area(tag.in_own, OWN),
    bottomAxis(across, baseline, decadeTicks(across), "Tag counts + 1"),
  ];
}

function drawTags(tags, width) {
  const nBins = Math.max(...tags.map((tag) => tag.in_others.length), 1);
  const layout = { width, leastWidth: 240, panelHeight: 148 };
  const plots = panels(tags, (tag, panelWidth) => tagPanel(tag, panelWidth, nBins), layout);
  const items = [
    colourItem(OWN, "The tag's own cells"),
    colourItem(OTHERS, "The other tags' cells"),
    textItem("Each is drawn to its own height."),
  ];
  const key = legend(items, plots.bottom, width);
  return { content: [...plots.nodes, key.node], height: key.bottom };
}

export function startLanePlots() {
  const menu = byId("lane-shown");
  const lane = () => data.lanes[menu?.value ?? 0];
  const plots = [
    { id: "barcode-ranks", name: "barcode ranks", part: "curve", draw: drawRanks },
    { id: "tags", name: "separation of tags", part: "tags", draw: drawTags },
  ];
  const redraws = plots
    .filter(({ id }) => byId(id))
    .map(({ id, name, part, draw }) =>
      figure(byId(id), name, (width) => {
        const absent = { content: svg("text", { y: 16 }, "This lane has none."), height: 24 };
        const drawn = lane()[part] ? draw(lane()[part], width) : absent;
        return { ...drawn, subject: menu ? `in ${lane().name}` : "" };
      }),
    );
  menu?.addEventListener("change", () => {
    for (const redraw of redraws) redraw();
  });
}
