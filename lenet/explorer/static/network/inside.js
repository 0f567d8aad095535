// The picked map from the inside: what it reads, through which kernels, and their gradients.

import { $, element } from "../dom.js";
import { gradientScale, valueScale } from "./colours.js";
import { createTile } from "./mosaic.js";

export function createInside({ layers }) {
  let painters = [];

  /** A captioned picture of one map of select(passes). Its colours are those of its whole layer. */
  function figure(caption, shape, select, scaleOf, map) {
    const { canvas, paint } = createTile(shape.slice(-2));
    painters.push((passes, scales) => {
      const tensor = select(passes);
      if (!scales.has(tensor)) scales.set(tensor, scaleOf(tensor));
      paint(tensor, scales.get(tensor), map);
    });
    return element("figure", {}, canvas, element("figcaption", {}, caption));
  }

  function pick({ depth, map }, passes) {
    const [before, layer] = layers.slice(depth - 1);
    const of = (key) => (found) => found.layers[depth][key];
    const x = (found) => found.layers[depth - 1].a;
    const sign = (text) => element("span.sign", {}, text);
    painters = [];

    const terms = layer.reads[map].map((i, place) =>
      element(
        "div.term",
        {},
        sign(place ? "+" : ""),
        figure(depth === 1 ? "input" : `${before.name} map ${i}`, before.shape, x, valueScale, i),
        sign("⊗"),
        figure("w", layer.w.shape, () => layer.w, valueScale, map * before.shape[0] + i),
        figure("dw", layer.w.shape, of("dw"), gradientScale, map * before.shape[0] + i),
      ),
    );
    const result = element(
      "div.term.result",
      {},
      sign("→"),
      figure("z", layer.shape, of("z"), valueScale, map),
      figure("δ at z", layer.shape, of("δz"), gradientScale, map),
      sign("→"),
      figure(`${layer.activation}(z)`, layer.shape, of("a"), valueScale, map),
      figure("δ", layer.shape, of("δ"), gradientScale, map),
    );
    $("#inside h2").textContent = `Inside ${layer.name} map ${map}`;
    $("#inside .terms").replaceChildren(...terms, result);
    if (passes) show(passes);
  }

  function show(passes) {
    const scales = new Map();
    for (const painter of painters) painter(passes, scales);
  }

  return { show, pick };
}
