// The picture of the site under review. A click adds or removes a box, and it zooms and pans.

import { boxesOf, decideByBoxes } from "#boxes";
import { callsChanged } from "#corrections";
import { crops } from "#data";
import { byId, onSingleClick, pointIn, svg } from "#dom";
import { currentSite, siteChanged, wasSeen } from "#sites";

const ZOOMS = [1, 2, 4];
// How far outside a box, in screen pixels, its outline reaches. A touching cell starts just beyond.
const OUTLINE_REACH = 1;
// In screen pixels. A hand that clicks moves a little.
const LEAST_DRAG = 6;
// Of the picture's shown side, for each press of a key.
const PAN_STEP = 1 / 4;
// A cell is about a twentieth of its crop across.
const NEW_BOX_SHARE = 1 / 20;

let zoom = 1;
let centre = { x: 0, y: 0 };
// Where the pointer went down, in the crop's pixels and on screen, and whether it was dragged since.
let press = null;

const centreOf = ([left, top, right, bottom]) => ({ x: (left + right) / 2, y: (top + bottom) / 2 });

function outline([left, top, right, bottom], kind) {
  return svg("rect", { x: left, y: top, width: right - left, height: bottom - top, class: kind });
}

function draw() {
  const crop = crops.get(currentSite().cell_id);
  byId("zoom").textContent = `Zoom ${zoom}×`;
  byId("zoom").disabled = !crop;
  byId("crop").classList.toggle("zoomed", zoom > 1);
  if (!crop) {
    byId("crop").setAttribute("viewBox", "0 0 400 400");
    byId("crop").replaceChildren(svg("text", { x: 200, y: 200 }, "This site has no picture."));
    return;
  }
  const side = crop.side / zoom;
  const within = (middle) => Math.min(Math.max(middle, side / 2), crop.side - side / 2);
  centre = { x: within(centre.x), y: within(centre.y) };
  const { counted, uncounted } = boxesOf(currentSite());
  byId("crop").setAttribute(
    "viewBox",
    `${centre.x - side / 2} ${centre.y - side / 2} ${side} ${side}`,
  );
  byId("crop").replaceChildren(
    svg("image", { href: crop.url, width: crop.side, height: crop.side }),
    ...uncounted.map((box) => outline(box, "uncounted")),
    ...counted.map((box) => outline(box, "counted")),
  );
}

/** Goes to the next magnification, around the site's first box or else the crop's middle. */
export function cycleZoom() {
  const crop = crops.get(currentSite().cell_id);
  if (!crop) return;
  const { counted, uncounted } = boxesOf(currentSite());
  zoom = ZOOMS[(ZOOMS.indexOf(zoom) + 1) % ZOOMS.length];
  centre = centreOf(counted[0] ?? uncounted[0] ?? [0, 0, crop.side, crop.side]);
  draw();
}

export function panCrop({ down, right }) {
  const step = PAN_STEP * byId("crop").viewBox.baseVal.width;
  centre = { x: centre.x + right * step, y: centre.y + down * step };
  draw();
}

function onPress(event) {
  const { clientX, clientY } = event;
  press = { point: pointIn(byId("crop"), event), clientX, clientY, isDrag: false };
  byId("crop").setPointerCapture(event.pointerId);
}

/** Keeps the pressed point of the picture under the pointer. */
function onDrag(event) {
  if (!byId("crop").hasPointerCapture(event.pointerId)) return;
  const distance = Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY);
  press.isDrag ||= distance > LEAST_DRAG;
  if (!press.isDrag) return;
  const point = pointIn(byId("crop"), event);
  centre = { x: centre.x + press.point.x - point.x, y: centre.y + press.point.y - point.y };
  draw();
}

/** Of the boxes that a point is in or on, the one whose middle is nearest. */
function boxAt({ x, y }, boxes, margin) {
  const isHit = ([left, top, right, bottom]) =>
    x >= left - margin && x <= right + margin && y >= top - margin && y <= bottom + margin;
  const distance = (box) => Math.hypot(centreOf(box).x - x, centreOf(box).y - y);
  return boxes.filter(isHit).sort((a, b) => distance(a) - distance(b))[0];
}

function toggleBox() {
  const site = currentSite();
  const crop = crops.get(site.cell_id);
  if (!crop || !press || press.isDrag || !wasSeen()) return;
  const { point } = press;
  const margin = OUTLINE_REACH / byId("crop").getScreenCTM().a;
  const { counted, uncounted } = boxesOf(site);
  const removed = boxAt(point, counted, margin);
  if (removed) {
    decideByBoxes(
      site,
      counted.filter((box) => box !== removed),
    );
    return;
  }
  const reach = (crop.side * NEW_BOX_SHARE) / 2;
  const corners = [point.x - reach, point.y - reach, point.x + reach, point.y + reach];
  const drawn = corners.map((value) => Number(value.toFixed(1)));
  decideByBoxes(site, [...counted, boxAt(point, uncounted, margin) ?? drawn]);
}

export function startCrop() {
  byId("crop").onpointerdown = onPress;
  byId("crop").onpointermove = onDrag;
  byId("crop").onclick = onSingleClick(toggleBox);
  byId("zoom").onclick = cycleZoom;
  callsChanged.listen(draw);
  siteChanged.listen(() => {
    // Each site is first seen whole, as a second cell may lie anywhere.
    zoom = 1;
    draw();
  });
  draw();
}
