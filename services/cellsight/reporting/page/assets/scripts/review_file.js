// Writes the file that `cellsight review apply` takes, and reads one back.

import { data, rowById } from "#data";
import { isSiteCall, siteDecision, typeDecision, withIds } from "#entries";

const { review } = data;
const CALLS = ["Missing", "Singlet", "Doublet", "Unreadable", null];

export function reviewFile(decisions) {
  const ofTypes = decisions.filter((decision) => !isSiteCall(decision));
  const content = {
    format_version: review.format_version,
    decisions: decisions.filter(isSiteCall).map(({ entry }) => entry),
    cell_types: ofTypes.map(({ entry }) => withIds(entry)),
  };
  return new Blob([JSON.stringify(content, null, 1)], { type: "application/json" });
}

const isText = (value) => typeof value === "string";
const isListOf = (list, isItem) => Array.isArray(list) && list.every(isItem);
const isBox = (box) => isListOf(box, Number.isFinite) && box.length === 4;
const isDated = (entry) => isText(entry?.at) && Number.isFinite(Date.parse(entry.at));
const isBase64 = (text) =>
  isText(text) && text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text);

function isSiteEntry(entry) {
  return isDated(entry) && CALLS.includes(entry.call) && isListOf(entry.boxes ?? [], isBox);
}

function isTypeEntry(entry) {
  if (!isDated(entry) || !(isText(entry.cell_type) || entry.cell_type === null)) return false;
  return entry.cell_ids ? isListOf(entry.cell_ids, isText) : isBase64(entry.rows?.bits);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Returns the file's `decisions`, or else the `problem` with it, as the end of a sentence. */
export function readReviewFile(text) {
  const {
    format_version: version,
    decisions: calls = [],
    cell_types: types = [],
  } = parsed(text) ?? {};
  if (version > review.format_version) return { problem: "is from a later version of cellsight" };
  if (!version || !isListOf(calls, isSiteEntry) || !isListOf(types, isTypeEntry)) {
    return { problem: "is not a review file" };
  }
  const isOwnCall = (entry) => entry.subject === review.subject && rowById.has(entry.cell_id);
  const isOwnType = (entry) =>
    entry.subject === review.type_subject &&
    (entry.cell_ids || entry.rows.of === review.rows_digest);
  if (!calls.every(isOwnCall) || !types.every(isOwnType)) {
    return { problem: "was made on another picture or sample" };
  }
  const typeDecisions = types.map((entry) => typeDecision(entry, "Loaded selection"));
  return { decisions: [...calls.map(siteDecision), ...typeDecisions] };
}
