// The map of a chip, or one for each plate.

import { fillColourMenu } from "#colour_menu";
import { colouring, INK, inkOn, SOFT_INK } from "#colours";
import { callsChanged, typesChanged } from "#corrections";
import { data, rows } from "#data";
import { byId, option, svg } from "#dom";
import { figure } from "#figure";
import { colouringItems, legend, outlineItem, textItem } from "#legends";
import { callOf, currentSite, openSite, revealSite, showSite, siteChanged } from "#sites";
import { shortened } from "#words";

const COLUMNS =
  "occupancy image_call population cell_type n_counts n_genes doublet_score sample qc".split(" ");
// So that no call hangs on colour alone.
const GLYPHS = { Missing: "0", Doublet: "2", Unreadable: "?", "Fails QC": "×" };
const WELLS_AT_ONCE = 768;
const LABEL_WIDTH = 18;
const SMALLEST_PITCH = 13;
const LARGEST_PITCH = 34;
// The 40 rows of a chip then fit a laptop's screen.
const TALLEST_MAP = 520;

const { plates } = data;
const placeKey = (plate, row, col) => `${row} ${col} ${plate ?? ""}`;
const sites = rows.filter((row) => row.row);
const siteAt = new Map(sites.map((site) => [placeKey(site.plate_id, site.row, site.col), site]));
const mostColumns = Math.max(...plates.map((plate) => plate.columns));
const mostRows = Math.max(...plates.map((plate) => plate.row_labels.length));
const platesAtOnce = Math.max(Math.floor(WELLS_AT_ONCE / (mostColumns * mostRows)), 1);

const plateIndex = (site) => plates.findIndex((plate) => plate.name === (site.plate_id ?? ""));
const shapes = new Map();
let sources;

/** A site's call, unless that says one cell or nothing and the site fails all the same. */
function outcomeOf(site) {
  const call = callOf(site);
  if (call && call !== "Singlet") return call;
  return ["pass", "pending"].includes(site.qc) ? call || "Passes unchecked" : "Fails QC";
}

const OUTCOME = { title: "Outcome", kind: "call", valueOf: outcomeOf };

function siteShape(site, box, fill) {
  const label = `${site.cell_id} ${outcomeOf(site)} ${site.cell_type ?? ""}`.trim();
  const onclick = () => {
    showSite(site);
    revealSite();
  };
  const stroke = site.needs_review ? INK : null;
  const middle = { x: box.x + box.width / 2, y: box.y + box.height / 2 + 3.5 };
  const glyph = GLYPHS[outcomeOf(site)];
  const shape = svg(
    "g",
    { role: "button", tabindex: -1, "aria-label": label, onclick },
    svg("title", {}, label),
    svg("rect", { ...box, rx: 2, fill, stroke, "stroke-width": 1.5 }),
    glyph ? svg("text", { ...middle, fill: inkOn(fill), "font-weight": 700 }, glyph) : null,
  );
  shapes.set(site, shape);
  return shape;
}

/** One plate, with its first well's corner at the origin. */
function plateMap(plate, pitch, colourOf) {
  const label = (x, y, text) => svg("text", { x, y, fill: SOFT_INK }, text);
  const nodes = [];
  for (let col = 1; col <= plate.columns; col++) {
    if (pitch.x >= 16 || col % 2) nodes.push(label((col - 0.5) * pitch.x, -4, String(col)));
  }
  plate.row_labels.forEach((rowLabel, index) => {
    nodes.push(label(-LABEL_WIDTH / 2, (index + 0.5) * pitch.y + 3.5, rowLabel));
    for (let col = 1; col <= plate.columns; col++) {
      const site = siteAt.get(placeKey(plate.name, index + 1, col));
      const corner = { x: (col - 1) * pitch.x + 1, y: index * pitch.y + 1 };
      const box = { ...corner, width: pitch.x - 2, height: pitch.y - 2 };
      const unused = () => svg("rect", { ...box, rx: 2, fill: "none", stroke: "#edf0f3" });
      nodes.push(site ? siteShape(site, box, colourOf(site)) : unused());
    }
  });
  const name = svg(
    "text",
    { y: -19, "text-anchor": "start", "font-size": 12 },
    shortened(plate.name, 26),
  );
  return [name, ...nodes];
}

function draw(width) {
  const source = sources.get(byId("plate-colour").value);
  const colours = colouring(sites.map(source.valueOf), source);
  const first = Number(byId("plate-page").value);
  const shown = plates.slice(first, first + platesAtOnce);
  const fitting = Math.floor(width / (mostColumns * SMALLEST_PITCH + LABEL_WIDTH));
  const across = Math.max(Math.min(fitting, shown.length), 1);
  const pitchX = Math.min((width / across - LABEL_WIDTH - 2) / mostColumns, LARGEST_PITCH);
  const pitch = {
    x: pitchX,
    y: Math.min(pitchX, Math.max(TALLEST_MAP / mostRows, SMALLEST_PITCH)),
  };
  const headroom = shown.some((plate) => plate.name) ? 38 : 16;
  const mapHeight = headroom + mostRows * pitch.y;

  shapes.clear();
  const maps = shown.map((plate, i) => {
    const x = ((i % across) * width) / across + LABEL_WIDTH;
    const y = Math.floor(i / across) * mapHeight + headroom;
    const attributes = {
      transform: `translate(${x},${y})`,
      "text-anchor": "middle",
      "font-size": 10,
    };
    const map = plateMap(plate, pitch, (site) => colours.of(source.valueOf(site)));
    return svg("g", { ...attributes, class: "plate" }, map);
  });
  markCurrent();
  const outcomes = new Set(sites.map(outcomeOf));
  const glyphs = Object.entries(GLYPHS).filter(([outcome]) => outcomes.has(outcome));
  const marks = [
    outlineItem("Needs review"),
    ...glyphs.map(([outcome, glyph]) => textItem(`“${glyph}” marks ${outcome}`)),
  ];
  const top = Math.ceil(shown.length / across) * mapHeight + 8;
  const key = legend([...colouringItems(colours), ...marks], top, width);
  return { content: [...maps, key.node], height: key.bottom, subject: `by ${source.title}` };
}

/** The map is one tab stop, at the current site. */
function markCurrent() {
  const stop = shapes.get(currentSite()) ?? shapes.values().next().value;
  for (const [site, shape] of shapes) {
    shape.classList.toggle("current", site === currentSite());
    shape.tabIndex = shape === stop ? 0 : -1;
  }
}

/** Goes to the nearest site in a direction, on the same plate. */
export function moveOnPlate({ down, right }) {
  const from = currentSite();
  for (let steps = 1; steps < Math.max(mostRows, mostColumns); steps++) {
    const site = siteAt.get(
      placeKey(from.plate_id, from.row + steps * down, from.col + steps * right),
    );
    if (site) {
      showSite(site);
      return;
    }
  }
}

function fillPageMenu() {
  for (let first = 0; first < plates.length; first += platesAtOnce) {
    const last = Math.min(first + platesAtOnce, plates.length);
    byId("plate-page").append(option(first, `${first + 1} to ${last} of ${plates.length}`));
  }
  byId("plate-page").parentElement.hidden = plates.length <= platesAtOnce;
}

/** Turns to the plates that have the current site. Returns whether they are others than before. */
function turnToCurrent() {
  const index = plateIndex(currentSite());
  const first = String(index - (index % platesAtOnce));
  if (index < 0 || byId("plate-page").value === first) return false;
  byId("plate-page").value = first;
  return true;
}

export function startPlateMaps() {
  sources = fillColourMenu(byId("plate-colour"), COLUMNS);
  sources.set("outcome", OUTCOME);
  byId("plate-colour").prepend(option("outcome", OUTCOME.title));
  byId("plate-colour").value = "outcome";
  for (const button of document.querySelectorAll("[data-plate]")) {
    const first = sites.find((site) => site.plate_id === button.dataset.plate);
    button.disabled = !first;
    button.onclick = () => openSite(first);
  }
  fillPageMenu();
  turnToCurrent();
  const redraw = figure(byId("plates"), "map of sites", draw, "group");
  const keepingFocus = (change) => () => {
    const hadFocus = byId("plates").querySelector(".frame").contains(document.activeElement);
    change();
    if (hadFocus) shapes.get(currentSite())?.focus({ preventScroll: true });
  };
  byId("plate-colour").onchange = redraw;
  byId("plate-page").onchange = redraw;
  callsChanged.listen(keepingFocus(redraw));
  typesChanged.listen(redraw);
  siteChanged.listen(keepingFocus(() => (turnToCurrent() ? redraw() : markCurrent())));
}
