// What plots are made of: scales, axes and dots.

import { SOFT_INK } from "#colours";
import { svg } from "#dom";
import { textWidth } from "#figure";
import { format } from "#words";

const AXIS_COLOUR = "#aab3bf";

/** Maps values from `low` to `high` on to pixels from `start` to `end`. */
export function linearScale(low, high, start, end) {
  const at = (value) => start + ((end - start) * (value - low)) / (high - low || 1);
  return { low, high, start, end, at };
}

/** About `wanted` round values within a scale, each with its `label`. */
export function roundTicks({ low, high }, wanted = 5) {
  const rough = (high - low || 1) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) {
    // Adding 0 turns -0 into 0.
    ticks.push({ value: i * step, label: format(i * step + 0) });
  }
  return ticks;
}

/** Ticks for a scale of log10 values, labelled with the values themselves. */
export function logTicks({ low, high }) {
  const decades = high - low;
  let factors = [1];
  if (decades < 1) factors = [1, 2, 3, 5, 7];
  else if (decades < 3) factors = [1, 3];
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++) {
    for (const factor of factors) {
      const value = power + Math.log10(factor);
      if (value >= low && value <= high) ticks.push({ value, label: format(factor * 10 ** power) });
    }
  }
  return ticks;
}

/** Takes 38 pixels below `y`. */
export function bottomAxis(scale, y, ticks, title) {
  const marks = ticks.flatMap(({ value, label }) => [
    svg("path", { d: `M${scale.at(value)} ${y}v4`, stroke: AXIS_COLOUR }),
    svg("text", { x: scale.at(value), y: y + 17 }, label),
  ]);
  return svg(
    "g",
    { "text-anchor": "middle", fill: SOFT_INK },
    svg("path", { d: `M${scale.start} ${y}H${scale.end}`, stroke: AXIS_COLOUR }),
    marks,
    svg("text", { x: (scale.start + scale.end) / 2, y: y + 33 }, title),
  );
}

/** Has its title at the figure's left edge. */
export function leftAxis(scale, x, ticks, title) {
  const marks = ticks.flatMap(({ value, label }) => [
    svg("path", { d: `M${x} ${scale.at(value)}h-4`, stroke: AXIS_COLOUR }),
    svg("text", { x: x - 7, y: scale.at(value) + 4, "text-anchor": "end" }, label),
  ]);
  const turned = `translate(11,${(scale.start + scale.end) / 2}) rotate(-90)`;
  return svg(
    "g",
    { fill: SOFT_INK },
    svg("path", { d: `M${x} ${scale.start}V${scale.end}`, stroke: AXIS_COLOUR }),
    marks,
    svg("text", { transform: turned, "text-anchor": "middle" }, title),
  );
}

/** Parts with a `share`, a `colour` and a `title`, side by side along a scale from 0 to 1. */
export function stackedBar(parts, scale, y, height) {
  let before = 0;
  const boxes = parts
    .filter(({ share }) => share)
    .map(({ share, colour, title }) => {
      const box = { x: scale.at(before), y, width: scale.at(share) - scale.start, height };
      before += share;
      return svg("rect", { ...box, fill: colour }, svg("title", {}, title));
    });
  return svg("g", { stroke: "#ffffff", "stroke-width": 0.5 }, boxes);
}

/** Sets small plots in rows. `drawPanel(item, width)` draws one with its corner at the origin. */
export function panels(items, drawPanel, { width, leastWidth, panelHeight }) {
  const across = Math.max(Math.floor(width / leastWidth), 1);
  const nodes = items.map((item, i) => {
    const corner = `${((i % across) * width) / across},${Math.floor(i / across) * panelHeight}`;
    return svg("g", { transform: `translate(${corner})` }, drawPanel(item, width / across));
  });
  return { nodes, bottom: Math.ceil(items.length / across) * panelHeight };
}

/** A name for a point: above it, or else beside it. See `spacedLabels`. */
export function pointLabel(text, { x, y }, distance) {
  const width = textWidth(text);
  const beside = width / 2 + distance;
  const places = [
    { x, y: y - distance - 2 },
    { x: x + beside, y: y + 4 },
    { x: x - beside, y: y + 4 },
  ];
  return { text, width, places };
}

/** The one of `points` that is nearest to a place, if it is within `reach` pixels. */
export function nearestTo(place, points, reach) {
  let nearest = null;
  let least = reach;
  for (const point of points) {
    const distance = Math.hypot(point.x - place.x, point.y - place.y);
    if (distance < least) {
      nearest = point;
      least = distance;
    }
  }
  return nearest;
}

/**
 * Points with `x`, `y` and `colour`, as one path for each colour, in the order that colours first
 * appear. An element for each of 20,000 dots would make the page slow.
 */
export function dots(points, diameter) {
  const paths = new Map();
  for (const { x, y, colour } of points) {
    paths.set(colour, `${paths.get(colour) ?? ""}M${x.toFixed(1)} ${y.toFixed(1)}h.01`);
  }
  return svg(
    "g",
    { "stroke-width": diameter, "stroke-linecap": "round" },
    [...paths].map(([stroke, d]) => svg("path", { stroke, d })),
  );
}

/**
 * Labels with `text`, `width` and `places` (each an `x` of its middle, and a `y`), on white so that
 * they read over dots. Each takes its first place that covers no earlier label, or is left out.
 * Nor does it cover any of the points to `avoid`.
 */
export function spacedLabels(labels, figureWidth, attributes = {}, avoid = []) {
  const kept = [];
  for (const { text, width, places } of labels) {
    const withinFigure = ({ x, y }) => ({
      x: Math.min(Math.max(x, width / 2), figureWidth - width / 2),
      y: Math.max(y, 10),
    });
    const isFree = ({ x, y }) =>
      kept.every(
        (other) =>
          Math.abs(other.x - x) >= (other.width + width) / 2 + 4 || Math.abs(other.y - y) >= 13,
      );
    const hidesNone = ({ x, y }) =>
      avoid.every((point) => Math.abs(point.x - x) > width / 2 || Math.abs(point.y - y + 4) > 8);
    const place = places.map(withinFigure).filter(hidesNone).find(isFree);
    if (place) kept.push({ text, width, ...place });
  }
  const halo = { stroke: "#ffffff", "stroke-width": 3, "stroke-linejoin": "round" };
  return svg(
    "g",
    { class: "labels", "text-anchor": "middle", "paint-order": "stroke", ...halo, ...attributes },
    kept.map(({ text, x, y }) => svg("text", { x, y }, text)),
  );
}
