// The histograms of the rows' metrics, stacked by outcome.

import { CALL_COLOURS } from "#colours";
import { data } from "#data";
import { byId, html, svg } from "#dom";
import { figure } from "#figure";
import { colourItem, legend } from "#legends";
import { bottomAxis, leftAxis, linearScale, logTicks, roundTicks } from "#plot";
import { format } from "#words";

const LEFT = 62;
const BASELINE = 140;

function draw({ title, is_log: isLog, low, high, series }, width) {
  const nBins = series[0].counts.length;
  const totals = series[0].counts.map((_, bin) =>
    series.reduce((sum, { counts }) => sum + counts[bin], 0),
  );
  const across = linearScale(low, high, LEFT, width - 16);
  const up = linearScale(0, Math.max(...totals), BASELINE, 8);
  const binWidth = (across.end - across.start) / nBins;
  const stacked = totals.map(() => 0);
  const bars = series.flatMap(({ name, counts }) =>
    counts.map((count, bin) => {
      stacked[bin] += count;
      const corner = { x: LEFT + bin * binWidth, y: up.at(stacked[bin]) };
      const size = { width: 0.88 * binWidth, height: BASELINE - up.at(count) };
      return count ? svg("rect", { ...corner, ...size, fill: CALL_COLOURS.get(name) }) : null;
    }),
  );
  const items = series.map(({ name, median }) =>
    colourItem(CALL_COLOURS.get(name), `${name}: median ${format(Number(median.toPrecision(3)))}`),
  );
  const key = legend(items, BASELINE + 42, width);
  const axes = [
    bottomAxis(
      across,
      BASELINE,
      isLog ? logTicks(across) : roundTicks(across),
      isLog ? `${title} (log scale)` : title,
    ),
    leftAxis(up, LEFT, roundTicks(up, 4), data.row_title),
  ];
  return { content: [...bars, ...axes, key.node], height: key.bottom };
}

export function startHistograms() {
  const hosts = data.histograms.map(() => html("div"));
  byId("histograms").append(...hosts);
  data.histograms.forEach((histogram, i) => {
    figure(hosts[i], `histogram of ${histogram.title}`, (width) => draw(histogram, width));
  });
}
