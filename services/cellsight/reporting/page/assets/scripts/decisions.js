// The decisions that were made in this page and are not yet applied, kept in the browser.
//
// They are a list of steps, so that undoing one is dropping it. A step `adds` decisions, or
// `withdraws` some by their keys. A decision has a `key`, an `entry` as the review file holds it,
// and for cell types a description of `what` was selected.

import { data } from "#data";
import { isSiteCall, timeOf } from "#entries";
import { restatements } from "#restatements";
import { signal } from "#signal";
import { keptValue } from "#storage";

const keptSteps = keptValue();
const keptDownloaded = keptValue("downloaded");
const keptRestated = keptValue("restated");
const appliedTimes = new Set(data.review.applied_at.map(Date.parse));

export const decisionsChanged = signal();
export const isApplied = (decision) => appliedTimes.has(timeOf(decision));

let steps = [];
// Every decision that is in a file, and those that take some of them back. See restatements.js.
let downloaded = [];
let restated = [];
let isKept = true;

/** False if the browser refused to store the last change, so that a reload would lose it. */
export const isKeptInBrowser = () => isKept;
export const canUndo = () => steps.length > 0;

const oldestFirst = (decisions) => decisions.sort((a, b) => timeOf(a) - timeOf(b));
const distinct = (decisions) => [...new Map(decisions.map((one) => [one.key, one])).values()];

function decisionsOfSteps() {
  const byKey = new Map();
  for (const { adds = [], withdraws = [] } of steps) {
    for (const decision of adds) byKey.set(decision.key, decision);
    for (const key of withdraws) byKey.delete(key);
  }
  return oldestFirst([...byKey.values()]);
}

/** Oldest first, with those that a later one overrides. */
export const allDecisions = () => oldestFirst([...decisionsOfSteps(), ...restated]);

/** Oldest first, with only the last call of each site. */
export function pendingDecisions() {
  const all = allDecisions();
  const lastCalls = new Map(all.map((decision) => [decision.entry.cell_id, decision]));
  return all.filter((one) => !isSiteCall(one) || lastCalls.get(one.entry.cell_id) === one);
}

function store() {
  restated = restatements(downloaded, decisionsOfSteps(), restated);
  const written = [
    keptDownloaded.write(downloaded),
    keptRestated.write(restated),
    keptSteps.write(steps),
  ];
  isKept = written.every(Boolean);
  decisionsChanged.send();
}

export function add(decisions) {
  steps.push({ adds: decisions });
  store();
}

/** A site's call goes together with the earlier ones that it overrides. */
export function withdraw(decision) {
  const isOfSameSite = (other) => other.entry.cell_id === decision.entry.cell_id;
  const withdrawn = isSiteCall(decision) ? decisionsOfSteps().filter(isOfSameSite) : [decision];
  steps.push({ withdraws: withdrawn.map(({ key }) => key) });
  downloaded = distinct([...downloaded, ...withdrawn.filter(({ isLoaded }) => isLoaded)]);
  store();
}

/** Returns the decisions that the last step had added or withdrawn. */
export function undo() {
  const { adds, withdraws } = steps.pop();
  store();
  return adds ?? allDecisions().filter(({ key }) => withdraws.includes(key));
}

export function noteDownload(decisions) {
  downloaded = distinct([...downloaded, ...decisions]);
  store();
}

/** Gives a name to the decisions that were made before any was given. The others keep theirs. */
export function signUnsigned(reviewer) {
  const all = [...steps.flatMap(({ adds = [] }) => adds), ...restated];
  const unsigned = all.filter(({ entry }) => !entry.reviewer);
  if (!reviewer || !unsigned.length) return;
  for (const { entry } of unsigned) entry.reviewer = reviewer;
  store();
}

/** Takes up an earlier visit's decisions, unless they were applied or their counts were replaced. */
export function restoreDecisions() {
  steps = keptSteps.read() ?? [];
  downloaded = keptDownloaded.read() ?? [];
  restated = keptRestated.read() ?? [];
  const subjects = [data.review.subject, data.review.type_subject];
  const isOpen = (decision) => !isApplied(decision) && subjects.includes(decision.entry.subject);
  if ([...allDecisions(), ...downloaded].every(isOpen)) {
    decisionsChanged.send();
    return;
  }
  // This report has what was downloaded, so what takes it back is now a decision like any other.
  steps = pendingDecisions()
    .filter(isOpen)
    .map((decision) => ({ adds: [{ ...decision, isRestatement: false }] }));
  downloaded = downloaded.filter(isOpen);
  store();
}

// The same report may be open in another tab, whose decisions this one must not overwrite.
for (const kept of [keptSteps, keptDownloaded, keptRestated]) kept.watch(restoreDecisions);
