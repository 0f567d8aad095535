// Each convolution's kernels, laid out like the paper's connection table, beside their gradients.

import { $, clamp, element, range, write } from "../dom.js";
import { gradientScale, valueScale } from "./colours.js";
import { createMosaic } from "./mosaic.js";

const NUMBERED = 16; // more columns than this have no room for their numbers
const IN_VIEW = 120; // more than this scroll, so w and dw may as well stand side by side

export function createKernels({ layers }, { pickMap }) {
  const pairs = layers.flatMap((layer, depth) => {
    if (!layer.w) return [];
    const [w, dw] = ["w", "dw"].map((name) =>
      createTable(name, layer, (map) => pickMap(depth, map)),
    );
    w.show(layer.w, valueScale);
    $("#kernels").append(element("div.pair", { "data-layer": layer.name }, w.root, dw.root));
    return [{ depth, w, dw }];
  });

  function show(passes) {
    for (const { depth, dw } of pairs) dw.show(passes.layers[depth].dw, gradientScale);
  }

  function pick(picked) {
    for (const { depth, w, dw } of pairs) {
      for (const table of [w, dw]) table.mark(depth === picked.depth ? picked.map : null);
    }
  }

  return { show, pick };
}

function createTable(name, layer, pickMap) {
  const [outputs, inputs, ...shape] = layer.w.shape;
  const kernel = (i) => `${layer.name} ${name} from map ${i % inputs} to ${Math.floor(i / inputs)}`;
  const layout = { across: outputs, down: inputs, gap: 1, name: kernel };
  const { canvas, paint, overlay } = createMosaic(shape, layout);
  const tiles = layer.reads.flatMap((maps, o) => maps.map((i) => [o * inputs + i, o, i]));
  const [marker, scaleLabel] = [element("span.marker"), element("small")];
  canvas.onclick = ({ offsetX }) =>
    pickMap(clamp(Math.floor((outputs * offsetX) / canvas.clientWidth), 0, outputs - 1));
  const numbers = (count) =>
    outputs > NUMBERED ? [] : range(count).map((i) => element("span", {}, i));
  const root = element(
    outputs > NUMBERED && outputs <= IN_VIEW ? "figure.table.wide" : "figure.table",
    { "--outputs": outputs },
    element("figcaption", {}, `${layer.name} `, element("i", {}, name), " ", scaleLabel),
    element(
      "div.window",
      {},
      element("div.across", {}, ...numbers(outputs)),
      element("div.down", {}, ...(inputs > 1 ? numbers(inputs) : [])),
      element("div.mosaic", {}, canvas, overlay([marker])),
    ),
  );

  function show(kernels, scaleOf) {
    const scale = scaleOf(kernels);
    paint(kernels, scale, tiles);
    write(scaleLabel, scale.label);
  }

  function mark(map) {
    marker.hidden = map === null;
    marker.style.gridColumn = map + 1;
  }

  return { root, show, mark };
}
