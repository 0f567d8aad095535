// Maps as tiles on one canvas, a pixel to a number. A canvas for each would slow every frame.

import { element } from "../dom.js";

const finders = new WeakMap(); // for each canvas with a name, its `find`

/**
 * `across` by `down` tiles of `rows` by `columns`, with `gap` clear pixels between them.
 * With `name(map)`, its entries can be pointed at.
 */
export function createMosaic([rows = 1, columns = 1], { across = 1, down = 1, gap = 0, name }) {
  const [width, height] = [across * (columns + gap) - gap, down * (rows + gap) - gap];
  const canvas = element("canvas", { width, height });
  const context = canvas.getContext("2d", { willReadFrequently: true }); // too small for a GPU
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  let shown = { values: [], tiles: [] };

  /** `tiles` holds [map, x, y]: which of the tensor's maps, counted flat, goes to which tile. */
  function paint({ values }, { colour }, tiles) {
    shown = { values, tiles };
    for (const [map, x, y] of tiles) {
      let next = map * rows * columns;
      for (let row = 0; row < rows; row++) {
        const left = (y * (rows + gap) + row) * width + x * (columns + gap);
        for (let column = 0; column < columns; column++)
          pixels[left + column] = colour(values[next++]);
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
    return {
      canvas,
      name: name(map) + (rows * columns > 1 ? `, row ${row}, column ${column}` : ""),
      centre: [(x + 0.5) / width, (y + 0.5) / height],
      value: () => shown.values[(map * rows + row) * columns + column],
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

/** The entry at this place of the window, or null. Its `value()` follows what is painted. */
export function entryAt(x, y) {
  const canvas = document.elementsFromPoint(x, y).find((under) => finders.has(under));
  return canvas ? finders.get(canvas)(x, y) : null;
}

/** A canvas for one map. */
export function createTile(shape, name) {
  const { canvas, paint } = createMosaic(shape, { name });
  canvas.className = "tile";
  return { canvas, paint: (tensor, scale, map) => paint(tensor, scale, [[map, 0, 0]]) };
}
