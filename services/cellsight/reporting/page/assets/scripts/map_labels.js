// Names on the map itself, so that no reading hangs on colour alone.

import { textWidth } from "#figure";
import { spacedLabels } from "#plot";
import { shortened, UNKNOWN } from "#words";

// The map is counted in squares of this many pixels.
const SQUARE = 16;
const PLACES_TRIED = 6;
const AROUND = [-1, 0, 1].flatMap((across) => [-1, 0, 1].map((down) => ({ across, down })));

const squareOf = ({ x, y }, { across = 0, down = 0 } = {}) =>
  `${Math.floor(x / SQUARE) + across} ${Math.floor(y / SQUARE) + down}`;

function countAround(point, squares) {
  return AROUND.reduce((sum, step) => sum + (squares.get(squareOf(point, step))?.length ?? 0), 0);
}

/**
 * Where a group's cells are many and mostly its own, best first. Its middle won't do: that of a
 * group of two islands lies between them, among other cells.
 */
function placesAmong(own, allSquares) {
  const squares = Map.groupBy(own, (point) => squareOf(point));
  const places = [...squares.values()].map((members) => {
    const mean = (axis) => members.reduce((sum, point) => sum + point[axis], 0) / members.length;
    const middle = { x: mean("x"), y: mean("y") };
    const nOwn = countAround(middle, squares);
    const purity = nOwn / countAround(middle, allSquares);
    // A small island would vanish under its name.
    const isSpeck = nOwn === own.length && purity === 1;
    return { x: middle.x, y: middle.y + (isSpeck ? -10 : 4), fit: nOwn * purity ** 2 };
  });
  places.sort((a, b) => b.fit - a.fit);
  return places.slice(0, PLACES_TRIED).filter(({ fit }) => fit >= places[0].fit / 2);
}

/** `points` have `x`, `y` and their group's name as `value`. Larger groups are placed first. */
export function categoryLabels(points, width) {
  const allSquares = Map.groupBy(points, (point) => squareOf(point));
  const labels = [...Map.groupBy(points, ({ value }) => value)]
    .filter(([name]) => name && name !== UNKNOWN)
    .filter(([, own]) => own.length >= Math.max(5, points.length / 300))
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([name, own]) => {
      const text = shortened(name, 26);
      // Bold text is wider.
      return { text, width: 1.15 * textWidth(text), places: placesAmong(own, allSquares) };
    });
  return spacedLabels(labels, width, { "font-weight": 600 });
}
