// Maps as tiles on one canvas, a pixel to a number. A canvas for each would slow every frame.

import { element, range } from "../dom.js";

const finders = new WeakMap(); // for each canvas with a name, its `find`

/**
 * `across` by `down` tiles of `rows` by `columns`, with `gap` clear pixels between them.
 * With `name(map)`, its entries can be pointed at. With 3 `planes`, it paints in colour.
 */
export function createMosaic([rows = 1, columns = 1], layout) {
  const { across = 1, down = 1, gap = 0, planes = 1, name } = layout;
  const area = rows * columns;
  const [width, height] = [across * (columns + gap) - gap, down * (rows + gap) - gap];
  const canvas = element("canvas", { width, height });
  const context = canvas.getContext("2d", { willReadFrequently: true }); // too small for a GPU
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  let shown = { values: [], tiles: [] };

  /** `tiles` holds [map, x, y]: which of the tensor's maps, counted flat, goes to which tile. */
  function paint({ values }, { colour, mix }, tiles) {
    const colourAt =
      planes === 1
        ? (i) => colour(values[i])
        : (i) => mix(values[i], values[i + area], values[i + 2 * area]);
    shown = { values, tiles };
    for (const [map, x, y] of tiles) {
      let next = map * area;
      for (let row = 0; row < rows; row++) {
        const left = (y * (rows + gap) + row) * width + x * (columns + gap);
        for (let column = 0; column < columns; column++) pixels[left + column] = colourAt(next++);
      }
    }
    context.putImageData(image, 0, 0);
  }

  function find(clientX, clientY) {
    const box = canvas.getBoundingClientRect();
    const x = Math.floor(((clientX - box.left) / box.width) * width);
    const y = Math.floor(((clientY - box.top) / box.height) * height);
    const [column, row] = [x % (columns + gap), y % (rows + gap)];
    const [map] =
      shown.tiles.find(
        ([, i, j]) => i * (columns + gap) === x - column && j * (rows + gap) === y - row,
      ) ?? [];
    if (map === undefined || column >= columns || row >= rows) return null;
    const first = map * area + row * columns + column;
    return {
      canvas,
      name: name(map) + (area > 1 ? `, row ${row}, column ${column}` : ""),
      values: () => range(planes).map((plane) => shown.values[first + plane * area]),
      place() {
        const now = canvas.getBoundingClientRect();
        return [now.x + ((x + 0.5) / width) * now.width, now.y + ((y + 0.5) / height) * now.height];
      },
    };
  }

  /** A grid to lay over the canvas, with a cell on each tile. */
  function overlay(children) {
    const gaps = `${(100 * gap) / height}% ${(100 * gap) / width}%`;
    return element(
      "div.overlay",
      { "--across": across, "--down": down, "--gaps": gaps },
      ...children,
    );
  }

  if (name) finders.set(canvas, find);
  return { canvas, paint, overlay };
}

/** The entry at this place of the window, or null. Its `values()` follow what is painted. */
export function entryAt(x, y) {
  const canvas = document.elementsFromPoint(x, y).find((under) => finders.has(under));
  return canvas ? finders.get(canvas)(x, y) : null;
}

/** A canvas for one map. */
export function createTile(shape, name, planes = 1) {
  const { canvas, paint } = createMosaic(shape, { name, planes });
  canvas.className = "tile";
  return { canvas, paint: (tensor, scale, map) => paint(tensor, scale, [[map, 0, 0]]) };
}
