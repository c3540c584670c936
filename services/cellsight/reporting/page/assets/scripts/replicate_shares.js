// A small plot for each population and lineage, with a dot for its share in each replicate.

import { colouring, INK } from "#colours";
import { data } from "#data";
import { byId, svg } from "#dom";
import { figure, textWidth } from "#figure";
import { colouringItems, legend, markItem } from "#legends";
import { leftAxis, linearScale, panels, roundTicks } from "#plot";
import { format, percent, shortened } from "#words";

const LEFT = 46;
const BASELINE = 122;
const PANEL_HEIGHT = 150;
const WIDEST_SLOT = 100;
const MOST_PANELS = 60;
const PAIR_COLOUR = "#c3cad3";
// Of a condition's slot, so that its dots don't hide each other.
const SPREAD = 0.4;

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function pairLines(points) {
  return [...Map.groupBy(points, ({ name }) => name).values()].map((own) =>
    svg("path", { d: `M${own.map(({ x, y }) => `${x} ${y}`).join("L")}`, fill: "none" }),
  );
}

function panel(type, width, conditions, colours) {
  const index = data.shares.types.indexOf(type);
  const highest = Math.max(...data.shares.replicates.map(({ shares }) => shares[index]));
  const up = linearScale(0, 1.1 * highest, BASELINE, 24);
  const slot = (width - LEFT - 10) / conditions.size;
  const marks = [];
  const points = [...conditions].flatMap(([condition, own], place) => {
    const middle = LEFT + (place + 0.5) * slot;
    const level = up.at(mean(own.map(({ shares }) => shares[index])));
    const label = shortened(condition, Math.max(Math.floor(slot / 6), 3));
    marks.push(
      svg("path", { d: `M${middle - 0.35 * slot} ${level}h${0.7 * slot}`, stroke: INK }),
      svg("text", { x: middle, y: BASELINE + 14, "text-anchor": "middle", "font-size": 11 }, label),
    );
    return own.map(({ name, shares }, i) => ({
      name,
      condition,
      share: shares[index],
      x: middle + SPREAD * slot * ((i + 0.5) / own.length - 0.5),
      y: up.at(shares[index]),
    }));
  });
  const circles = points.map(({ name, condition, share, x, y }) =>
    svg(
      "circle",
      { cx: x, cy: y, r: 3, fill: colours.of(condition) },
      svg("title", {}, `${type} in ${name}, ${condition}: ${percent(share, 1)}`),
    ),
  );
  const ticks = roundTicks(up, 3).map(({ value }) => ({ value, label: `${format(100 * value)}%` }));
  return [
    svg("text", { x: 4, y: 14, "font-weight": 600 }, shortened(type, Math.floor(width / 7.5))),
    leftAxis(up, LEFT, ticks, ""),
    svg("g", { stroke: PAIR_COLOUR }, data.shares.is_paired ? pairLines(points) : []),
    ...marks,
    ...circles,
  ];
}

function draw(width) {
  const { types, replicates, unit, is_paired: isPaired } = data.shares;
  const compared = replicates.filter(({ condition }) => condition);
  const conditions = Map.groupBy(compared, ({ condition }) => condition);
  const colours = colouring([...conditions.keys()], { title: `A dot for each ${unit}` });
  const slot = Math.min(Math.max(...[...conditions.keys()].map(textWidth)) + 12, WIDEST_SLOT);
  const layout = {
    width,
    leastWidth: Math.max(LEFT + 10 + slot * conditions.size, 160),
    panelHeight: PANEL_HEIGHT,
  };
  const drawPanel = (type, panelWidth) => panel(type, panelWidth, conditions, colours);
  const plots = panels(types.slice(0, MOST_PANELS), drawPanel, layout);
  const line = (stroke) => svg("path", { d: "M0 0h12", stroke });
  const items = [...colouringItems(colours), markItem(line(INK), "Mean")];
  if (isPaired) items.push(markItem(line(PAIR_COLOUR), `The same ${unit}`));
  const key = legend(items, plots.bottom, width);
  return { content: [...plots.nodes, key.node], height: key.bottom };
}

export function startReplicateShares() {
  figure(byId("replicate-shares"), `shares in each ${data.shares.unit}`, draw);
}
