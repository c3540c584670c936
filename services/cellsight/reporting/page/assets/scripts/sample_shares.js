// Each replicate's or sample's populations, as stacked bars, with those of a condition together.

import { colouring } from "#colours";
import { data, knownTypes } from "#data";
import { byId, svg } from "#dom";
import { figure, textWidth } from "#figure";
import { colouringItems, legend } from "#legends";
import { bottomAxis, linearScale, stackedBar } from "#plot";
import { percent, shortened } from "#words";

const PITCH = 20;
const LONGEST_NAME = 28;

function bar({ name, own_shares: shares }, y, across, colours) {
  const parts = data.shares.types.map((type, i) => ({
    share: shares[i],
    colour: colours.of(type),
    title: `${type} in ${name}: ${percent(shares[i], 1)}`,
  }));
  const place = { x: across.start - 8, y: y + 12, "text-anchor": "end" };
  return [
    svg("text", place, shortened(name, LONGEST_NAME)),
    stackedBar(parts, across, y, PITCH - 4),
  ];
}

function draw(width) {
  const { types, replicates } = data.shares;
  const drawn = types.filter((_, i) => replicates.some(({ own_shares: shares }) => shares[i]));
  const kind = drawn.some((name) => knownTypes.get(name)?.colour) ? "type" : "";
  const colours = colouring(drawn, { title: "Population", kind });
  const nameWidths = replicates.map(({ name }) => textWidth(shortened(name, LONGEST_NAME)));
  const across = linearScale(0, 1, 12 + Math.max(...nameWidths), width - 20);
  const content = [];
  let y = 0;
  for (const [condition, own] of Map.groupBy(replicates, ({ condition }) => condition)) {
    if (condition) {
      content.push(svg("text", { x: across.start, y: y + 16, "font-weight": 600 }, condition));
      y += PITCH + 3;
    }
    for (const replicate of own) {
      content.push(...bar(replicate, y, across, colours));
      y += PITCH;
    }
  }
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((value) => ({ value, label: percent(value) }));
  const key = legend(colouringItems(colours), y + 44, width);
  content.push(bottomAxis(across, y, ticks, "Share of the cells that pass QC"), key.node);
  return { content, height: key.bottom };
}

export function startSampleShares() {
  figure(byId("shares"), `composition by ${data.shares.unit}`, draw);
}
