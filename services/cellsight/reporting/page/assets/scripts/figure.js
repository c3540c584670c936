// A figure that is drawn at the width that it is shown at, and saves as SVG or PNG.

import { INK } from "#colours";
import { data } from "#data";
import { html, saveFile, svg } from "#dom";

const FONT = "system-ui, Helvetica, Arial, sans-serif";
const FONT_SIZE = 12;
const PNG_SCALE = 3;
const LONGEST_FILE_NAME = 150;
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${FONT_SIZE}px ${FONT}`;

export const textWidth = (text) => ruler.measureText(text).width;

/** Figures style themselves by attributes, so that a saved one needs no style sheet. */
function svgText(picture) {
  const copy = picture.cloneNode(true);
  for (const node of copy.querySelectorAll(".screen-only")) node.remove();
  return new XMLSerializer().serializeToString(copy);
}

async function pngBlob(picture) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svgText(picture))}`;
  await image.decode();
  const canvas = html("canvas", {
    width: PNG_SCALE * image.width,
    height: PNG_SCALE * image.height,
  });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

/** Only letters, digits and a few signs, so that every system takes it. */
function fileName(words) {
  const safe = words
    .join(" ")
    .replaceAll("%", "percent")
    .replace(/[^\p{L}\p{N}_+.]+/gu, "-");
  return safe.slice(0, LONGEST_FILE_NAME).replace(/^[-.]+|[-.]+$/g, "");
}

function saveButtons(name, frame) {
  const makers = {
    SVG: (picture) => new Blob([svgText(picture)], { type: "image/svg+xml" }),
    PNG: pngBlob,
  };
  const buttons = Object.entries(makers).map(([kind, make]) => {
    const onclick = async () => {
      const stem = fileName([data.sample, frame.firstChild.ariaLabel]);
      saveFile(`${stem}.${kind.toLowerCase()}`, await make(frame.firstChild));
    };
    return html(
      "button",
      { class: "link", onclick, "aria-label": `Save ${name} as ${kind}` },
      kind,
    );
  });
  return html("div", { class: "save" }, "Save as", buttons);
}

/**
 * Puts a figure in `host`, and returns a function that draws it again.
 * `draw(width)` gives its `content` and `height`, a `width` if it needs another, and a `subject`
 * if it can show several things. A saved figure is named for its `name` and its `subject`.
 */
export function figure(host, name, draw, role = "img") {
  const frame = html("div", { class: "frame" });
  host.append(frame, saveButtons(name, frame));
  let drawnWidth;

  function redraw() {
    drawnWidth = frame.clientWidth;
    const { content, height, width = drawnWidth, subject = "" } = draw(drawnWidth);
    const attributes = {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      role,
      "aria-label": `${name} ${subject}`.trim(),
      "font-family": FONT,
      "font-size": FONT_SIZE,
      fill: INK,
    };
    const paper = svg("rect", { width, height, fill: "#ffffff" });
    frame.replaceChildren(svg("svg", attributes, paper, content));
  }

  addEventListener("resize", () => {
    if (frame.clientWidth !== drawnWidth) redraw();
  });
  redraw();
  return redraw;
}
