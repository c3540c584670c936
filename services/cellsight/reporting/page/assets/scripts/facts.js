// What is known of one row, and why it came out as it did.

import { data, isBlank, storedRow } from "#data";
import { html } from "#dom";
import { format, QC_REASONS, reasonsText, TITLES, UNKNOWN, UNKNOWN_REASONS } from "#words";

/** Columns that join several values with semicolons. */
export const LIST_COLUMNS = ["qc", "needs_review", "decision"];
const DECIMALS = {
  occupancy_confidence: 2,
  cell_type_confidence: 2,
  sample_confidence: 2,
  doublet_score: 2,
  pct_mito: 1,
  pct_human: 1,
  pct_mouse: 1,
};

export function cellText(row, column) {
  if (column in DECIMALS) return row[column]?.toFixed(DECIMALS[column]) ?? "";
  const text = format(row[column]);
  return LIST_COLUMNS.includes(column) ? reasonsText(text) : text;
}

export function factTable(row, columns) {
  const lines = columns
    .filter((column) => !isBlank(row[column]))
    .map((column) =>
      html(
        "tr",
        {},
        html("th", { scope: "row" }, TITLES[column]),
        html("td", {}, cellText(row, column)),
      ),
    );
  return html("table", { class: "facts" }, lines);
}

function qcReason(row, reason) {
  const limits = data.qc_limits[row.qc_group] ?? {};
  const limit = {
    low_genes: limits.min_genes,
    high_genes: limits.max_genes,
    high_mito: limits.max_mito,
  }[reason];
  const text = QC_REASONS.get(reason) ?? reasonsText(reason);
  return isBlank(limit) ? text : `${text} of ${format(limit)}${reason === "high_mito" ? "%" : ""}`;
}

function qcSentence(row) {
  if (row.qc === "pending") {
    const before = storedRow(row).occupancy || "no call";
    return `The results still have ${before}. QC follows this change once it is applied.`;
  }
  if (row.qc !== "pass") {
    const reasons = row.qc.split(";").map((reason) => qcReason(row, reason));
    return `It fails QC: ${reasons.join(", and ")}.`;
  }
  if (row.occupancy !== "Doublet" && row.occupancy !== "Missing") return "";
  if (row.pendingCall?.entry.call) return "It fails QC once this call is applied.";
  return (
    `It passes QC although it is called ${row.occupancy}, since the call rests on its total ` +
    "counts alone, which vary too much to exclude a cell. If you confirm the call, it fails."
  );
}

function sentences(row) {
  const found = [qcSentence(row)].filter(Boolean);
  if (row.cell_type === UNKNOWN && row.unknown_because) {
    found.push(
      `It is Unknown: ${UNKNOWN_REASONS.get(row.unknown_because) ?? row.unknown_because}.`,
    );
  }
  return found;
}

/** Paragraphs on why a row fails QC, passes it unexpectedly, or is Unknown. */
export function explanations(row) {
  return sentences(row).map((sentence) => html("p", { class: "why" }, sentence));
}
