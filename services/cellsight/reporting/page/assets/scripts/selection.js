// The cells that are selected, to be looked at or given a type.
//
// A selection has a `title` and `cells`, which index the census. That of one row also has the `row`,
// and no cells if it fails QC. That of a cluster or a type has its `key` in menus, and
// its `modelMarkers` and `measuredMarkers`.

import { census, clusterMarkers, knownTypes } from "#data";
import { byId, shareInView } from "#dom";
import { pathOf, treeCodes } from "#lineages";
import { signal } from "#signal";

export const selectionChanged = signal();
let current = null;

export const currentSelection = () => current;

export function select(selection) {
  current = selection;
  selectionChanged.send(selection);
}

/** Selects from elsewhere in the page, and goes to the selection's panel. */
export function openSelection(selection) {
  select(selection);

  if (shareInView(byId("selection")) < 0.8) byId("types").scrollIntoView();
  byId("selection").focus({ preventScroll: true });
}

function cellsWhere(isMember) {
  const cells = [];
  for (let cell = 0; cell < census.positions.length; cell++) {
    if (isMember(cell)) cells.push(cell);
  }
  return cells;
}

export function selectRow(row) {
  return { title: row.cell_id, row, cells: row.cell === null ? [] : [row.cell] };
}

export function selectCluster(name) {
  const code = census.clusterNames.indexOf(name);
  return {
    title: `Cluster ${name}`,
    key: `cluster:${name}`,
    cells: cellsWhere((cell) => census.cluster[cell] === code),
    measuredMarkers: clusterMarkers.get(name),
  };
}

/** A type with all its subtypes, as the tree counts it. */
export function selectType(name) {
  const codes = treeCodes();
  const isUnder = census.typeNames.map((own) => pathOf(own).includes(name));
  return {
    title: name,
    key: `type:${name}`,
    cells: cellsWhere((cell) => isUnder[codes[cell]]),
    modelMarkers: knownTypes.get(name)?.model_markers,
    measuredMarkers: knownTypes.get(name)?.measured_markers,
  };
}

/** By the even-odd rule: a ray from inside crosses the outline an odd number of times. */
function isInside(x, y, corners) {
  let inside = false;
  let previous = corners.at(-1);
  for (const corner of corners) {
    if (corner.y > y !== previous.y > y) {
      const crossing =
        corner.x + ((y - corner.y) * (previous.x - corner.x)) / (previous.y - corner.y);
      if (x < crossing) inside = !inside;
    }
    previous = corner;
  }
  return inside;
}

/** `corners` are in the census's coordinates. */
export function selectRegion(corners) {
  const cells = cellsWhere((cell) => isInside(census.x[cell], census.y[cell], corners));
  return { title: "Lassoed region", cells };
}

/** How many of `cells` have each name, most first. `codes` index `names`; blank ones are left out. */
export function tally(cells, codes, names) {
  const counts = names.map(() => 0);
  for (const cell of cells) counts[codes[cell]]++;
  return names
    .map((name, code) => ({ name, n: counts[code] }))
    .filter(({ name, n }) => name && n)
    .sort((a, b) => b.n - a.n);
}

export const tallyTypes = (cells) => tally(cells, census.type, census.typeNames);
export const tallyPopulations = (cells) =>
  census.arePopulationsTypes
    ? tally(cells, census.population, census.typeNames)
    : tallyTypes(cells);
