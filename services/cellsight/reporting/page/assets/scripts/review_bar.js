// The reviewer's name, and the buttons Undo, Load and Download.

import { data, rowById } from "#data";
import { targetOf } from "#decision_lists";
import {
  add,
  allDecisions,
  canUndo,
  decisionsChanged,
  isApplied,
  isKeptInBrowser,
  noteDownload,
  pendingDecisions,
  signUnsigned,
  undo,
} from "#decisions";
import { announce, byId, onSingleClick, saveFile } from "#dom";
import { reviewerName } from "#entries";
import { readReviewFile, reviewFile } from "#review_file";
import { showSite } from "#sites";
import { keptValue } from "#storage";
import { counted } from "#words";

const keptName = keptValue("reviewer");

export function undoLastStep() {
  if (!canUndo()) return;
  const undone = undo();
  const last = undone.at(-1);
  if (undone.length > 1) announce(`Undid a change to ${counted(undone.length, "decision")}.`);
  else if (last) announce(`Undid the last change to ${targetOf(last)}.`);
  if (last && rowById.has(last.entry.cell_id)) showSite(rowById.get(last.entry.cell_id));
}

function download() {
  signUnsigned(reviewerName());
  const decisions = pendingDecisions();
  if (decisions.some(({ entry }) => !entry.reviewer)) {
    announce("Give your name first. It is stored with each decision.");
    byId("reviewer").focus();
    return;
  }
  saveFile(`${data.sample}-review.json`, reviewFile(decisions));
  noteDownload(decisions);
  announce("Downloaded. Now run: cellsight review apply FILE --out DIR");
}

async function load(file) {
  const { decisions, problem } = readReviewFile(await file.text());
  if (problem) {
    announce(`${file.name} ${problem}. Nothing was loaded.`);
    return;
  }
  const known = new Set(allDecisions().map(({ key }) => key));
  const fresh = decisions.filter((decision) => !known.has(decision.key) && !isApplied(decision));
  if (fresh.length) add(fresh.map((decision) => ({ ...decision, isLoaded: true })));
  const nOld = decisions.length - fresh.length;
  const old = nOld ? ` The report has ${counted(nOld, "other")} already.` : "";
  announce(`Loaded ${counted(fresh.length, "decision")}.${old}`);
}

function draw() {
  const nDecisions = pendingDecisions().length;
  byId("undo").disabled = !canUndo();
  byId("download").disabled = !nDecisions;
  byId("download").textContent = `Download ${counted(nDecisions, "decision")}`;
  byId("not-kept").hidden = isKeptInBrowser();
}

/** The field stays on screen, so it lets go of the keys as soon as its user turns to the page. */
function startNameField(field) {
  field.value = keptName.read() ?? "";
  field.oninput = () => keptName.write(field.value);
  field.onchange = () => signUnsigned(reviewerName());
  field.onkeydown = ({ key, isComposing }) => {
    if (["Enter", "Escape"].includes(key) && !isComposing) field.blur();
  };
  for (const gesture of ["wheel", "pointerdown"]) {
    addEventListener(gesture, ({ target }) => target !== field && field.blur(), { passive: true });
  }
  const cover = byId("site-cover");
  if (!cover) return;
  // It stays until the click is over, which would otherwise land on the picture beneath it.
  cover.onpointerdown = (event) => event.stopPropagation();
  cover.onmousedown = (event) => event.preventDefault();
  cover.onclick = () => field.blur();
}

export function startReviewBar() {
  startNameField(byId("reviewer"));
  byId("undo").onclick = onSingleClick(undoLastStep);
  byId("download").onclick = onSingleClick(download);
  byId("load").onclick = () => byId("review-file").click();
  byId("review-file").onchange = async ({ target }) => {
    if (target.files.length) await load(target.files[0]);
    // Otherwise choosing the same file again would be no change.
    target.value = "";
  };
  // Enter, when held on a button, clicks it again and again.
  addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  addEventListener("beforeunload", (event) => {
    if (!isKeptInBrowser() && pendingDecisions().length) event.preventDefault();
  });
  decisionsChanged.listen(draw);
}
