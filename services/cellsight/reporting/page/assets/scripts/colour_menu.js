// The menu of columns that a map can be coloured by.

import { census, hasColumn, metadata } from "#data";
import { html, option } from "#dom";
import { TITLES } from "#words";

const KINDS = {
  population: census.arePopulationsTypes ? "type" : "",
  cell_type: "type",
  broad_type: "type",
  occupancy: "call",
  image_call: "call",
  qc: "call",
  n_counts: "log",
};
const BLANK_NAMES = { occupancy: "Not assessed", cell_type: "No type", population: "No type" };

export function resultSource(column) {
  return {
    column,
    title: TITLES[column],
    kind: KINDS[column],
    blankName: BLANK_NAMES[column],
    valueOf: (row) => row[column],
  };
}

/**
 * Fills a menu with those of `columns` that the run has, and with the user's own.
 * Returns each option's source by its value: a `title`, and `valueOf(row)`.
 */
export function fillColourMenu(menu, columns) {
  const results = new Map(columns.filter(hasColumn).map((name) => [name, resultSource(name)]));
  const own = new Map(
    metadata.map(({ name, values }) => [
      `metadata:${name}`,
      { title: name, valueOf: (row) => values[row.index] },
    ]),
  );
  const options = (sources) => [...sources].map(([key, source]) => option(key, source.title));
  menu.append(...options(results));
  if (own.size) menu.append(html("optgroup", { label: "Metadata" }, options(own)));
  return new Map([...results, ...own]);
}
