// Turns a column's values into colours.

import { isBlank, knownTypes } from "#data";
import { inTreeOrder } from "#lineages";
import { inNaturalOrder, UNKNOWN } from "#words";

export const INK = "#1b2430";
export const SOFT_INK = "#566273";
export const BLANK = "#dfe3e8";

// Okabe and Ito's colours, then Paul Tol's: both stay apart under colour blindness.
const PALETTE = (
  "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #332288 #999933 #882255 #44aa99 " +
  "#aa4499 #117733 #ddcc77 #cc6677 #6699cc #661100"
).split(" ");

export const CALL_COLOURS = new Map([
  ["Singlet", "#8cc7ec"],
  ["Doublet", "#e69f00"],
  ["Missing", "#c3cad3"],
  ["Unreadable", "#cc79a7"],
  ["pass", "#8cc7ec"],
  ["Pass", "#8cc7ec"],
  ["Passes unchecked", "#a9d8c0"],
  ["Fail", "#e69f00"],
  ["Fails QC", "#b3261e"],
  ["Not assessed", "#8d949c"],
]);

// From light to dark, so that it also reads in grey.
export const RAMP = ["#f2d974", "#7fbf9b", "#2f87b0", "#1d2f6f"];
// Few enough that a map can draw all the dots of one shade together.
const SHADES = 32;

const channels = (hex) => [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16));
const toHex = (values) =>
  `#${values.map((value) => Math.round(value).toString(16).padStart(2, "0")).join("")}`;

const RAMP_SHADES = Array.from({ length: SHADES + 1 }, (_, shade) => {
  const along = (shade / SHADES) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(along), RAMP.length - 2);
  const from = channels(RAMP[stop]);
  const to = channels(RAMP[stop + 1]);
  return toHex(from.map((value, i) => value + (to[i] - value) * (along - stop)));
});

/** The colour for a share from 0 to 1. */
export const ramp = (share) => RAMP_SHADES[Math.round(Math.min(Math.max(share, 0), 1) * SHADES)];

/** Dark or white, whichever reads better on a colour. */
export function inkOn(colour) {
  const [red, green, blue] = channels(colour);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 125 ? INK : "#ffffff";
}

/** A colour that depends on nothing but the name, for a type that has no lineage. */
function colourOfName(name) {
  let hash = 2166136261;
  for (const character of name) hash = Math.imul(hash ^ character.codePointAt(0), 16777619) >>> 0;
  const hue = (hash % 360) * (Math.PI / 180);
  const brightness = 105 + 25 * ((hash >>> 16) % 3);
  return toHex(
    [0, 1, 2].map((third) => brightness + 90 * Math.cos(hue - (third * 2 * Math.PI) / 3)),
  );
}

/** The same for a type in every report. */
export function typeColour(name) {
  if (name === UNKNOWN) return "#a3aab3";
  return knownTypes.get(name)?.colour ?? colourOfName(name);
}

// A colouring has a `title`, `of(value)`, `blankName` if some values are blank, and either
// `categories` or a `range`.

function categoryColouring(values, kind) {
  const categories = [...new Set(values)].sort(kind === "type" ? inTreeOrder : inNaturalOrder);
  const colours = new Map(
    categories.map((name, i) => {
      if (kind === "type") return [name, typeColour(name)];
      if (kind === "call" && CALL_COLOURS.has(name)) return [name, CALL_COLOURS.get(name)];
      return [name, PALETTE[i] ?? colourOfName(name)];
    }),
  );
  return { categories, of: (value) => colours.get(value) ?? BLANK };
}

function numberColouring(values, kind) {
  const scale = kind === "log" ? Math.log1p : (value) => value;
  const low = values.reduce((least, value) => Math.min(least, value));
  const high = values.reduce((most, value) => Math.max(most, value));
  const span = scale(high) - scale(low) || 1;
  return {
    range: [low, high],
    of: (value) => (isBlank(value) ? BLANK : ramp((scale(value) - scale(low)) / span)),
  };
}

/** `kind` is "type" for cell types, "call" for occupancy and QC, or "log" for a log scale. */
export function colouring(values, { title, kind = "", blankName = "None" }) {
  const present = values.filter((value) => !isBlank(value));
  const colour = typeof present[0] === "number" ? numberColouring : categoryColouring;
  return {
    ...colour(present, kind),
    title: kind === "log" ? `${title} (log scale)` : title,
    blankName: present.length < values.length ? blankName : null,
  };
}
