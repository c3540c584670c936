// A line for each sample: what became of its rows, and how its cells' metrics spread.

import { INK, SOFT_INK } from "#colours";
import { data } from "#data";
import { byId, svg } from "#dom";
import { figure, textWidth } from "#figure";
import { colourItem, legend, textItem } from "#legends";
import { bottomAxis, linearScale, logTicks, roundTicks, stackedBar } from "#plot";
import { format, percent, shortened, TITLES } from "#words";

const PITCH = 20;
const GAP = 30;
const LONGEST_NAME = 24;
const METRICS = [
  { column: "n_counts", isLog: true },
  { column: "n_genes", isLog: true },
  { column: "pct_mito", isLog: false },
];

const samples = data.sample_quality;
const bottom = PITCH * samples.length;

function outcomeBars(start, end) {
  const across = linearScale(0, 1, start, end);
  const bars = samples.map(({ name, outcomes }, i) => {
    const counts = data.outcomes.map(({ reason }) => outcomes[reason] ?? 0);
    const total = counts.reduce((sum, n) => sum + n, 0);
    const parts = data.outcomes.map(({ title, colour }, k) => ({
      share: counts[k] / total,
      colour,
      title: `${name}: ${title}, ${format(counts[k])} of ${format(total)}`,
    }));
    return stackedBar(parts, across, i * PITCH + 2, PITCH - 4);
  });
  const ticks = [0, 0.5, 1].map((value) => ({ value, label: percent(value) }));
  return [...bars, bottomAxis(across, bottom, ticks, data.row_title)];
}

/** At most three ticks, since the plots are narrow. */
const fewOf = (ticks) => ticks.filter((_, i) => i % Math.ceil(ticks.length / 3) === 0);

function boxes({ column, isLog }, start, end) {
  const scaled = (value) => (isLog ? Math.log10(Math.max(value, 1)) : value);
  const known = samples.flatMap((sample) => sample[column]).filter((value) => value !== null);
  const across = linearScale(scaled(Math.min(...known)), scaled(Math.max(...known)), start, end);
  const marks = samples.flatMap((sample, i) => {
    if (sample[column][0] === null) return [];
    const [least, lower, median, upper, most] = sample[column].map((q) => across.at(scaled(q)));
    const y = (i + 0.5) * PITCH;
    const title = svg("title", {}, `${sample.name}: median ${format(sample[column][2])}`);
    return [
      svg("path", { d: `M${least} ${y}H${most}`, stroke: SOFT_INK }),
      svg("rect", { x: lower, y: y - 5, width: upper - lower, height: 10, fill: "#c3cad3" }, title),
      svg("path", { d: `M${median} ${y - 6}v12`, stroke: INK, "stroke-width": 2 }),
    ];
  });
  const ticks = fewOf(isLog ? logTicks(across) : roundTicks(across));
  return [...marks, bottomAxis(across, bottom, ticks, TITLES[column])];
}

function draw(width) {
  const metrics = METRICS.filter(({ column }) => samples.some((sample) => sample[column][4]));
  const names = samples.map(({ name }) => shortened(name, LONGEST_NAME));
  const left = 12 + Math.max(...names.map(textWidth));
  const pitch = (width - left) / (metrics.length + 1);
  const span = (place) => [left + place * pitch, left + (place + 1) * pitch - GAP];
  const present = data.outcomes.filter(({ reason }) =>
    samples.some(({ outcomes }) => outcomes[reason]),
  );
  const items = [
    ...present.map(({ colour, title }) => colourItem(colour, title)),
    textItem("Boxes hold half of the passing cells, and lines 90%."),
  ];
  const key = legend(items, bottom + 44, width);
  const content = [
    ...names.map((name, i) =>
      svg("text", { x: left - 8, y: i * PITCH + 14, "text-anchor": "end" }, name),
    ),
    ...outcomeBars(...span(0)),
    ...metrics.flatMap((metric, i) => boxes(metric, ...span(i + 1))),
    key.node,
  ];
  return { content, height: key.bottom };
}

export function startSampleQuality() {
  figure(byId("sample-quality"), "QC by sample", draw);
}
