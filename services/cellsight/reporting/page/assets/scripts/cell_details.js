// One cell opened: why it is Unknown or failed, its best guesses, and their markers in it.

import { colourByGene } from "#cell_map";
import { BLANK, inkOn, ramp, typeColour } from "#colours";
import { data, expression, guessesOf, hasGene, knownTypes } from "#data";
import { byId, html, link, swatch } from "#dom";
import { explanations, factTable } from "#facts";
import { openSite } from "#sites";
import { format, percent } from "#words";

const FACTS = (
  "cell_type cell_type_confidence population model_cell_type corrected_by cluster sample " +
  "sample_confidence " +
  "occupancy n_counts n_genes pct_mito pct_human pct_mouse needs_review"
).split(" ");
const MARKERS_SHOWN = 8;
// log(1 + counts per 10,000) of a gene that makes up 1.5% of a cell's counts.
const HIGH_LEVEL = 5;

/** Genes that colour the map when clicked. With a `row`, each is shaded by its level there. */
export function markerButtons(markers, row = null) {
  const buttons = markers
    .filter(hasGene)
    .slice(0, MARKERS_SHOWN)
    .map((gene) => {
      const button = byId("map")
        ? html("button", { onclick: () => colourByGene(gene) })
        : html("span");
      button.append(html("i", {}, gene));
      if (row) {
        const level = expression(gene, row);
        const shade = level ? ramp(level / HIGH_LEVEL) : BLANK;
        button.append(` ${format(level)}`);
        Object.assign(button.style, { background: shade, color: inkOn(shade) });
      }
      return button;
    });
  return html("div", { class: "genes" }, buttons);
}

function guess({ name, chance }, row) {
  const amount = data.is_calibrated ? percent(chance) : `score ${format(chance)}`;
  return html(
    "li",
    {},
    swatch(typeColour(name)),
    html("b", {}, name),
    ` ${amount}`,
    markerButtons(knownTypes.get(name)?.model_markers ?? [], row),
  );
}

export function cellDetails(row) {
  const guesses = guessesOf(row).filter(({ chance }, rank) => rank === 0 || chance >= 0.01);
  const details = explanations(row);
  if (guesses.length) {
    details.push(
      html("h4", {}, "Best guesses, and the model's markers in this cell"),
      html(
        "ol",
        { class: "guesses" },
        guesses.map((one) => guess(one, row)),
      ),
      html("p", { class: "note" }, "Levels are log(1 + counts per 10,000)."),
    );
  }
  details.push(factTable(row, FACTS));
  if (byId("site"))
    details.push(
      html(
        "p",
        {},
        link("Review its occupancy", () => openSite(row)),
      ),
    );
  return details;
}
