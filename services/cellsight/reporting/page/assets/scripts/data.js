// Unpacks what payload.py put in the page.

import { byId } from "#dom";

export const fromBase64 = (text) => {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
};

function unpacked(text) {
  const stream = new Blob([fromBase64(text)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("deflate")));
}

const packed = JSON.parse(byId("data").textContent);
const buffer = (name) => unpacked(packed.arrays[name]).arrayBuffer();

export const data = await unpacked(packed.figures).json();
export const crops = new Map(Object.entries(packed.crops));
const listing = await unpacked(packed.listing).json();

/**
 * Every cell that passes QC, listed or not, as parallel arrays. `positions` are rows of the run's table.
 * `type`, `modelType` and `population` index `typeNames`, `cluster` indexes `clusterNames`, and
 * `corrector` indexes `correctorNames`, whose first is blank.
 */
export const census = {
  ...packed.census,
  positions: new Uint32Array(await buffer("gaps")),
  type: new Uint16Array(await buffer("type")),
  modelType: new Uint16Array(await buffer("model_type")),
  population: new Uint16Array(await buffer("population")),
  corrector: new Uint16Array(await buffer("corrector")),
  cluster: new Uint16Array(await buffer("cluster")),
  x: new Uint16Array(await buffer("x")),
  y: new Uint16Array(await buffer("y")),
};
for (let cell = 1; cell < census.positions.length; cell++) {
  census.positions[cell] += census.positions[cell - 1];
}

// For each cell, which of the pending decisions on types counts, from 1. See corrections.js.
census.pending = new Uint16Array(census.positions.length);

/** The census's arrays that pending decisions change, as the results have them. */
export const storedCensus = { type: census.type.slice(), population: census.population.slice() };

/** The census's index of the cell at a position in the run's table, or null if it fails QC. */
export function cellAt(position) {
  let low = 0;
  let high = census.positions.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (census.positions[middle] < position) low = middle + 1;
    else high = middle;
  }
  return census.positions[low] === position ? low : null;
}

export const isBlank = (value) => value === null || value === undefined || value === "";

/** The rows that the page lists. Each has the columns of cells.csv that the run fills. */
export const rows = listing.positions.map((position, index) => {
  const row = { index, position, cell: cellAt(position) };
  for (const { name, values } of listing.columns) row[name] = values[index];
  return row;
});
const storedRows = rows.map((row) => ({ ...row }));

/** The row as cells.csv has it, without the pending decisions. */
export const storedRow = (row) => storedRows[row.index];

/** The `call`, `boxes`, `reviewer` and time (`at`) of each review in force, by its row's id. */
export const appliedCalls = new Map(Object.entries(data.applied_calls));
export const rowById = new Map(rows.map((row) => [row.cell_id, row]));
export const rowByPosition = new Map(rows.map((row) => [row.position, row]));
export const hasColumn = (name) => listing.columns.some((column) => column.name === name);

/** The user's own columns, each with a `name` and `values` by a row's index. */
export const metadata = listing.metadata;

/** A row's likeliest types, best first. */
export function guessesOf(row) {
  if (!row.best_guess) return [];
  if (!listing.guesses) return [{ name: row.best_guess, chance: row.confidence }];
  const { names, types, chances } = listing.guesses;
  return types[row.index].map((type, i) => ({ name: names[type], chance: chances[row.index][i] }));
}

const levels = new Uint8Array(await buffer("expression"));
const geneIndex = new Map(listing.genes.map((gene, index) => [gene, index]));
export const genes = listing.genes;
export const hasGene = (gene) => geneIndex.has(gene);

/** log(1 + counts per 10,000) of a gene in a row. */
export function expression(gene, row) {
  return levels[geneIndex.get(gene) * rows.length + row.index] * listing.expression_step;
}

/** What is known of each cell type, by its name. See cell_types.py. */
export const knownTypes = new Map(data.types.map((type) => [type.name, type]));
export const clusterMarkers = new Map(Object.entries(data.cluster_markers));
