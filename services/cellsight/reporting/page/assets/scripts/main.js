// Starts each view that the page has a place for.

import { startCellMap } from "#cell_map";
import { startComposition } from "#composition";
import { startCrop } from "#crop";
import { startDecisionLists } from "#decision_lists";
import { restoreDecisions, signUnsigned } from "#decisions";
import { byId } from "#dom";
import { reviewerName } from "#entries";
import { startFolding } from "#folding";
import { startGeneImages } from "#gene_images";
import { startHistograms } from "#histograms";
import { startLanePlots } from "#lane_plots";
import { startMarkerDots } from "#marker_dots";
import { startPlateMaps } from "#plate_maps";
import { startReplicateShares } from "#replicate_shares";
import { startReviewBar } from "#review_bar";
import { startSamplePca } from "#sample_pca";
import { startSampleQuality } from "#sample_quality";
import { startSampleShares } from "#sample_shares";
import { startSelectionPanel } from "#selection_panel";
import { startSiteKeys } from "#site_keys";
import { startSitePanel } from "#site_panel";
import { startTable } from "#table";
import { startVolcano } from "#volcano";

const VIEWS = [
  ["decisions", startReviewBar],
  ["decisions", startDecisionLists],
  ["shares", startSampleShares],
  ["summary", startFolding],
  ["sample-pca", startSamplePca],
  ["sample-quality", startSampleQuality],
  ["replicate-shares", startReplicateShares],
  ["lanes", startLanePlots],
  ["site", startSitePanel],
  ["site", startSiteKeys],
  ["crop", startCrop],
  ["plates", startPlateMaps],
  ["map", startCellMap],
  ["selection", startSelectionPanel],
  ["composition", startComposition],
  ["dots", startMarkerDots],
  ["gene-images", startGeneImages],
  ["volcano", startVolcano],
  ["histograms", startHistograms],
  ["table", startTable],
];

// The header stays on screen and wraps on a narrow one, so what is scrolled to must clear it.
const header = document.querySelector("header");
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--header-height", `${header.offsetHeight}px`);
}).observe(header);

for (const [id, start] of VIEWS) {
  if (byId(id)) start();
}
restoreDecisions();
if (byId("reviewer")) signUnsigned(reviewerName());
byId("loading").remove();
