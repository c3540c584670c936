// The page's names for columns, its explanations, and how it writes numbers.

import { data } from "#data";

export const UNKNOWN = "Unknown";

export const TITLES = {
  cell_id: "Id",
  sample: "Sample",
  plate_id: "Plate",
  lane: "Lane",
  sample_confidence: "Sample's confidence",
  occupancy: data.has_sites ? "Occupancy" : "Doublet call",
  occupancy_confidence: data.has_sites ? "Occupancy confidence" : "Doublet call's confidence",
  image_call: "Picture's call",
  votes: "Cells by model",
  n_counts: data.total_title,
  n_genes: "Genes",
  pct_mito: "Mitochondrial %",
  pct_human: "Human %",
  pct_mouse: "Mouse %",
  doublet_score: "Doublet score",
  qc: "QC",
  cell_type: "Cell type",
  population: "Population",
  broad_type: "Broad type",
  cell_type_confidence: data.is_calibrated ? "Type confidence" : "Type score",
  model_cell_type: "Model's type",
  best_guess: "Best guess",
  confidence: data.is_calibrated ? "Best guess's confidence" : "Best guess's score",
  cluster: "Cluster",
  pseudotime: "Pseudotime",
  needs_review: data.has_sites ? "Needs review" : "Flag",
  reviewed_by: "Reviewed by",
  corrected_by: "Type given by",
  decision: "Your decision",
};

export const QC_REASONS = new Map([
  ["missing", "it was called Missing, so it holds no cell"],
  ["doublet", "it was called a Doublet, so it holds more than one cell"],
  ["unreadable", "its picture can't be read, and it has no counts"],
  ["other_species", "it is of the other species than the one that was chosen"],
  ["control", "it is a control"],
  ["empty_droplet", "it is an empty droplet"],
  ["unassigned", "it is of no clear sample"],
  ["no_counts", "it has no counts"],
  ["low_genes", "it has fewer genes than its sample's limit"],
  ["high_genes", "it has more genes than the limit"],
  ["high_mito", "its mitochondrial share is over its sample's limit"],
]);

export const UNKNOWN_REASONS = new Map([
  ["fits no known type", "its counts fit none of the types that the model knows"],
  ["not of this tissue", "it looks like a type that isn't found in the tissue that was given"],
  ["between types", "it lies between types, and none is likely enough"],
  ["among the least confident", "it is among the sample's least confident cells"],
]);

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export function format(value) {
  return typeof value === "number" ? NUMBERS.format(value) : (value ?? "");
}

/** A column that joins its reasons with semicolons, as text to read. */
export const reasonsText = (reasons) => reasons.replaceAll("_", " ").replaceAll(";", "; ");
export const percent = (share, decimals = 0) => `${(100 * share).toFixed(decimals)}%`;
export const counted = (n, noun) => `${format(n)} ${noun}${n === 1 ? "" : "s"}`;

// A p-value can come out as 0, which has no logarithm.
export const LEAST_P = 1e-300;

export function pText(p) {
  if (p < LEAST_P) return `< ${LEAST_P}`;
  return p < 0.001 ? p.toExponential(1) : p.toPrecision(2);
}

export const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

export function shortened(text, longest) {
  return text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
}
