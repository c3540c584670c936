// The samples by their expression, so that one that stands apart is seen to.

import { colouring, INK } from "#colours";
import { data } from "#data";
import { byId, svg } from "#dom";
import { figure } from "#figure";
import { colourItem, colouringItems, legend, markItem } from "#legends";
import { bottomAxis, leftAxis, linearScale, pointLabel, roundTicks, spacedLabels } from "#plot";
import { percent, shortened } from "#words";

const LEFT = 54;
const BASELINE = 290;
const PLAIN = "#0072b2";

function paddedScale(values, start, end) {
  const low = Math.min(...values);
  const high = Math.max(...values);
  const margin = 0.1 * (high - low) || 1;
  return linearScale(low - margin, high + margin, start, end);
}

const ring = (x, y) => svg("circle", { cx: x, cy: y, r: 7.5, fill: "none", stroke: INK });

function draw(width) {
  const { points: samples, axes, colour_by: title } = data.sample_pca;
  const along = (axis) => samples.map(({ place }) => place[axis]);
  const across = paddedScale(along(0), LEFT, width - 16);
  const up = paddedScale(along(1), BASELINE, 10);
  const values = samples.map(({ value }) => value);
  const colours = colouring(values, { title });
  const points = samples
    .map((sample) => ({ ...sample, x: across.at(sample.place[0]), y: up.at(sample.place[1]) }))
    .sort((a, b) => b.is_flagged - a.is_flagged);
  const circles = points.flatMap(({ name, value, x, y, is_flagged: isFlagged }) => [
    svg(
      "circle",
      { cx: x, cy: y, r: 4.5, fill: title ? colours.of(value) : PLAIN },
      svg("title", {}, name),
    ),
    isFlagged ? ring(x, y) : null,
  ]);
  const labels = points.map((point) => pointLabel(shortened(point.name, 18), point, 8));
  const axisTitle = (axis) => `PC ${axis + 1}, ${percent(axes[axis])} of the variance`;
  const items = title ? colouringItems(colours) : [colourItem(PLAIN, "A sample")];
  if (points[0].is_flagged) items.push(markItem(ring(8, 0), "Flagged", 16));
  const key = legend(items, BASELINE + 42, width);
  const content = [
    bottomAxis(across, BASELINE, roundTicks(across), axisTitle(0)),
    leftAxis(up, LEFT, roundTicks(up), axisTitle(1)),
    spacedLabels(labels, width, { "font-size": 10 }, points),
    ...circles,
    key.node,
  ];
  return { content, height: key.bottom };
}

export function startSamplePca() {
  figure(byId("sample-pca"), "PCA of the samples", draw);
}
