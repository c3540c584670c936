// The mean gene image of each type, as the network sees it.

import { SOFT_INK } from "#colours";
import { data } from "#data";
import { byId, svg } from "#dom";
import { figure } from "#figure";
import { colourItem, legend, outlineItem, textItem } from "#legends";
import { panels } from "#plot";
import { shortened } from "#words";

const SMALLEST_TILE = 124;
const CAPTION_HEIGHT = 42;
// The ends of the colour map that gene_images.py paints with.
const LOWEST = "#00224e";
const HIGHEST = "#fee838";

function tile({ type, url, side, markers }, size) {
  const scale = size / side;
  const rings = markers.map(({ gene, row, column }) => {
    const corner = { x: (column + 0.5) * scale - 4, y: (row + 0.5) * scale - 4 };
    const ring = { ...corner, width: 8, height: 8, rx: 2, fill: "transparent", stroke: "#ffffff" };
    return svg("rect", ring, svg("title", {}, gene));
  });
  const genes = markers.map(({ gene }) => gene).join(", ");
  return [
    svg("image", { href: url, width: size, height: size, style: "image-rendering:pixelated" }),
    ...rings,
    svg("text", { y: size + 15, "font-weight": 600 }, shortened(type, 16), svg("title", {}, type)),
    svg(
      "text",
      { y: size + 29, "font-size": 10, "font-style": "italic", fill: SOFT_INK },
      shortened(genes, 20),
    ),
  ];
}

function draw(width) {
  const pitch = width / Math.max(Math.floor(width / SMALLEST_TILE), 1);
  const size = pitch - 10;
  const layout = { width, leastWidth: SMALLEST_TILE, panelHeight: size + CAPTION_HEIGHT };
  const tiles = panels(data.gene_images, (image) => tile(image, size), layout);
  const items = [
    textItem("A gene's mean:"),
    colourItem(LOWEST, "none"),
    colourItem(HIGHEST, "its highest in any type"),
    outlineItem("Marker gene"),
  ];
  const key = legend(items, tiles.bottom, width);
  return { content: [...tiles.nodes, key.node], height: key.bottom };
}

export function startGeneImages() {
  // A figure takes its width from the page, and has none while it is folded away.
  const start = () => figure(byId("gene-images"), "gene images", draw);
  byId("gene-image-details").addEventListener("toggle", start, { once: true });
}
