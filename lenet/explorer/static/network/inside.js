// The picked map from the inside: what it reads, through which kernels, and their gradients.

import { $, element, write } from "../dom.js";
import { nameOf } from "./band.js";
import { gradientScale, valueScale } from "./colours.js";
import { createTile } from "./mosaic.js";

const MOST_TERMS = 16;

export function createInside({ layers }) {
  let painters = [];
  let kinds = {}; // the tensors on show, each with one scale for its whole layer

  function pick({ depth, map }, passes) {
    const layer = layers[depth];
    const of = (key) => (found) => found.layers[depth][key];
    const sign = (text) => element("span.sign", {}, text);
    painters = [];
    kinds = {
      x: [layer.given, of("x"), valueScale],
      w: [layer.w.shape, () => layer.w, valueScale],
      dw: [layer.w.shape, of("dw"), gradientScale],
      z: [layer.shape, of("z"), valueScale],
      "δ at z": [layer.shape, of("δz"), gradientScale],
    };

    const reads = layer.reads[map];
    const terms = reads.slice(0, MOST_TERMS).map((i, place) => {
      const kernel = map * layer.given[0] + i;
      const x = figure("x", i, nameOf({ ...layers[layer.sources[0]], shape: layer.given }, i));
      const parts = [x, sign("⊗"), figure("w", kernel), figure("dw", kernel)];
      return element("div.term", {}, sign(place ? "+" : ""), ...parts);
    });
    if (reads.length > MOST_TERMS) terms.push(sign(`+ ${reads.length - MOST_TERMS} more`));
    const result = element("div.term", {}, sign("→"), figure("z", map), figure("δ at z", map));
    if (layer.activation) {
      kinds[layer.activation] = [layer.shape, of("a"), valueScale];
      kinds.δ = [layer.shape, of("δ"), gradientScale];
      result.append(sign("→"), figure(layer.activation, map), figure("δ", map));
    }
    $("#inside h2").textContent = `Inside ${layer.name} map ${map}`;
    $("#inside .terms").replaceChildren(...terms, result);
    if (passes) show(passes);
  }

  /** A captioned picture of one map of that kind. */
  function figure(kind, map, caption = kind) {
    const [shape, select] = kinds[kind];
    const { canvas, paint } = createTile(shape.slice(-2), () => caption);
    painters.push((passes, scales) => paint(select(passes), scales.get(kind), map));
    return element("figure", {}, canvas, element("figcaption", {}, caption));
  }

  function show(passes) {
    const scales = new Map(
      Object.entries(kinds).map(([kind, [, select, scaleOf]]) => [kind, scaleOf(select(passes))]),
    );
    for (const painter of painters) painter(passes, scales);
    const labels = [...scales].map(([kind, { label }]) => `${kind} ${label}`);
    write($("#scales"), `Scales: ${labels.join(" · ")}`);
  }

  return { show, pick };
}
