// The tree of the run's cell types, with the cells that each lineage holds.

import { census, knownTypes } from "#data";
import { UNKNOWN } from "#words";

/** The names from the top of the tree down to `name`. A name that the tree lacks is at the top. */
export function pathOf(name) {
  return name ? [...pathOf(knownTypes.get(name)?.parent), name] : [];
}

const rankOf = (name) =>
  name === UNKNOWN ? knownTypes.size + 1 : (knownTypes.get(name)?.rank ?? knownTypes.size);

/** Sorts each type before those under it, then names that were just given, and Unknown last. */
export const inTreeOrder = (a, b) => rankOf(a) - rankOf(b);

/**
 * For each cell of the census, the code of the name that the tree counts it under: its population
 * where its own name is broader, so that the tree's totals are those of the map.
 */
export function treeCodes() {
  const paths = census.typeNames.map(pathOf);
  return census.type.map((type, cell) => {
    const population = census.population[cell];
    return paths[population].includes(census.typeNames[type]) ? population : type;
  });
}

export const populationNames = () =>
  new Set([...new Set(census.population)].map((code) => census.typeNames[code]).filter(Boolean));

function countsUnder(codes) {
  const own = census.typeNames.map(() => 0);
  for (const code of codes) own[code]++;
  const totals = new Map();
  census.typeNames.forEach((name, code) => {
    if (!own[code]) return;
    for (const above of pathOf(name)) totals.set(above, (totals.get(above) ?? 0) + own[code]);
  });
  return totals;
}

/**
 * The types and lineages that have cells, in the tree's order. Each has a `name`, a `depth`, its `n`
 * cells, and the `nNamed` of them whose own type is this or a finer one.
 */
export function lineages() {
  const totals = countsUnder(treeCodes());
  const named = countsUnder(census.type);
  // A lineage that has only one branch here would repeat that branch's line.
  const repeats = new Set();
  for (const [name, n] of totals) {
    const parent = knownTypes.get(name)?.parent;
    if (totals.get(parent) === n) repeats.add(parent);
  }
  const populations = populationNames();
  const isShown = (name) => !repeats.has(name) || populations.has(name);
  return [...totals.keys()]
    .filter(isShown)
    .sort(inTreeOrder)
    .map((name) => ({
      name,
      depth: pathOf(name).filter(isShown).length - 1,
      n: totals.get(name),
      nNamed: named.get(name) ?? 0,
    }));
}
