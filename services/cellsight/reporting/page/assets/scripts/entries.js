// Makes decisions, whose entries have the form that docs/formats.md gives for a review file.

import { data, fromBase64, rowById, rowByPosition } from "#data";
import { byId } from "#dom";

const { subject, type_subject: typeSubject, rows_digest: rowsDigest } = data.review;

export const isSiteCall = (decision) => "cell_id" in decision.entry;
export const timeOf = (decision) => Date.parse(decision.entry.at);
export const reviewerName = () => byId("reviewer").value.trim();

let latestTime = 0;

/** Who decides, and when. The later of two decisions counts, so no two get the same time. */
function signature() {
  latestTime = Math.max(Date.now(), latestTime + 1);
  return { reviewer: reviewerName(), at: new Date(latestTime).toISOString() };
}

/** One bit for each row of the run's table, the least significant first. */
function asBitmap(positions) {
  const bytes = new Uint8Array(Math.ceil(data.n_rows / 8));
  for (const position of positions) bytes[position >> 3] |= 1 << (position & 7);
  const bits = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return { rows: { of: rowsDigest, bits } };
}

/** Null unless the page lists them all. */
function asIds(positions) {
  const ids = positions.map((position) => rowByPosition.get(position)?.cell_id);
  return ids.includes(undefined) ? null : { cell_ids: ids };
}

/** The rows of the run's table that a cell type's entry names. Ids that the page doesn't list give none. */
export function positionsOf(entry) {
  if (entry.cell_ids) {
    return entry.cell_ids.filter((id) => rowById.has(id)).map((id) => rowById.get(id).position);
  }
  if (entry.rows.of !== rowsDigest) return [];
  const positions = [];
  fromBase64(entry.rows.bits).forEach((byte, index) => {
    for (let bit = 0; byte >> bit; bit++) {
      if ((byte >> bit) & 1) positions.push(8 * index + bit);
    }
  });
  return positions;
}

/** The entry with its cells named by id where the page can, which a person can read. */
export function withIds(entry) {
  const { rows, ...rest } = entry;
  const ids = rows?.of === rowsDigest ? asIds(positionsOf(entry)) : null;
  return ids ? { ...rest, ...ids } : entry;
}

export function siteDecision(entry) {
  return { key: `${Date.parse(entry.at)} ${entry.cell_id}`, entry };
}

export function typeDecision(entry, what) {
  const positions = positionsOf(entry);
  const key = `${Date.parse(entry.at)} ${positions[0] ?? entry.cell_ids?.[0]} ${entry.cell_type}`;
  return { key, entry, what, nCells: entry.cell_ids?.length ?? positions.length };
}

/** What the page shows of a site. Evidence that arrives later puts the site back in the queue. */
const evidenceOf = (row) => ({ n_counts: row.n_counts ?? null, image_call: row.image_call ?? "" });

/** A null `call` withdraws one that has been applied. */
export function newSiteCall(row, call, boxes, seen = evidenceOf(row)) {
  return siteDecision({ subject, cell_id: row.cell_id, call, boxes, seen, ...signature() });
}

/** A null `cellType` gives the cells back to the model. */
export function newCellType(positions, cellType, what) {
  // The browser's storage is small, so it gets the shorter form. An id takes as much as 128 bits.
  const ids = positions.length < data.n_rows / 128 ? asIds(positions) : null;
  const cells = ids ?? asBitmap(positions);
  const entry = { subject: typeSubject, cell_type: cellType, ...cells, ...signature() };
  return typeDecision(entry, what);
}
