// Maps as tiles on one canvas, a pixel to a number. A canvas for each would slow every frame.

import { element } from "../dom.js";

/** `across` by `down` tiles of `rows` by `columns`, with `gap` clear pixels between them. */
export function createMosaic([rows = 1, columns = 1], { across = 1, down = 1, gap = 0 } = {}) {
  const [width, height] = [across * (columns + gap) - gap, down * (rows + gap) - gap];
  const canvas = element("canvas", { width, height });
  const context = canvas.getContext("2d", { willReadFrequently: true }); // too small for a GPU
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);

  /** `tiles` holds [map, x, y]: which of the tensor's maps, counted flat, goes to which tile. */
  function paint({ values }, { colour }, tiles) {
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

  /** A grid to lay over the canvas, with a cell on each tile. */
  function overlay(children) {
    const gaps = `${(100 * gap) / height}% ${(100 * gap) / width}%`;
    return element(
      "div.overlay",
      { "--across": across, "--down": down, "--gaps": gaps },
      ...children,
    );
  }

  return { canvas, paint, overlay };
}

/** A canvas for one map. */
export function createTile(shape) {
  const { canvas, paint } = createMosaic(shape);
  canvas.className = "tile";
  return { canvas, paint: (tensor, scale, map) => paint(tensor, scale, [[map, 0, 0]]) };
}
