// One pass as a row of layers: their outputs going forward, or their δ going backward.

import { $, clamp, element, moves, range, write } from "../dom.js";
import { createClasses } from "./classes.js";
import { gradientScale, valueScale } from "./colours.js";
import { createMosaic } from "./mosaic.js";

const PASSES = {
  forward: { key: "a", scaleOf: valueScale },
  backward: { key: "δ", scaleOf: gradientScale },
};
const FLOW_STEP = 170; // milliseconds from one layer to the one before
const BITMAP = { units: 84, across: 7 }; // F6, laid out like the codes
const NARROWEST = 7; // rem: room for the captions
const WIDEST = 16;
const NUMBERED = 20; // more maps than this are too small to carry their numbers

export function createBand(pass, network, { pickMap, pickTarget }) {
  const { key, scaleOf } = PASSES[pass];
  const { layers } = network;
  const maps = layers.slice(0, -1).map((layer, depth) => createMaps(pass, layer, depth, pickMap));
  const classes = createClasses(pass, network, pickTarget);
  const columns = [...maps, classes].map(({ body, width }, depth) => {
    const { name, kind, shape } = layers[depth];
    const title = element("h3", {}, name, " ");
    if (pass === "forward")
      title.append(element("small", {}, sizeOf(shape)), element("small.kind", {}, kind));
    const caption = element("p.scale");
    const attributes = { "data-layer": name, "--width": width, "--depth": depth };
    return { body, caption, root: element("div.layer", attributes, title, body, caption) };
  });
  $(`#${pass} .layers`).append(...columns.map(({ root }) => root));

  function show(passes) {
    maps.forEach(({ paint }, depth) => {
      const tensor = passes.layers[depth][key];
      const scale = scaleOf(tensor);
      paint(tensor, scale);
      write(columns[depth].caption, scale.label);
    });
    write(columns.at(-1).caption, classes.show(passes));
  }

  function pick(picked) {
    const read = layers[picked.depth].reads[picked.map];
    maps.forEach(({ cells }, depth) =>
      cells.forEach((cell, map) => {
        const chosen = depth === picked.depth && map === picked.map;
        cell.classList.toggle("picked", chosen);
        cell.classList.toggle("read", depth === picked.depth - 1 && read.includes(map));
        if (chosen) cell.querySelector("input").checked = true;
      }),
    );
  }

  /** Reveals the layers in the order that δ reaches them. */
  function flow() {
    if (!moves()) return;
    columns.toReversed().forEach(({ body }, i) => {
      const timing = { delay: i * FLOW_STEP, duration: 2 * FLOW_STEP, fill: "backwards" };
      body.animate({ opacity: [0, 1], translate: ["1rem", "0"] }, timing);
    });
  }

  return { show, pick, flow };
}

function sizeOf([count, rows, columns]) {
  if (!rows) return count;
  return count === 1 ? `${rows}×${columns}` : `${count}@${rows}×${columns}`;
}

function createMaps(pass, layer, depth, pickMap) {
  const [count, ...shape] = layer.shape;
  const side = shape[0] ?? 1;
  const across = columnsFor(count, side);
  const gap = side === 1 ? 0 : Math.ceil(side / 14);
  const down = Math.ceil(count / across);
  const what = pass === "forward" ? layer.name : `δ at ${layer.name}`;
  const name = (map) => (count > 1 ? `${what} ${side > 1 ? "map" : "unit"} ${map}` : what);
  const mosaic = createMosaic(shape, { across, down, gap, name });
  const tiles = range(count).map((map) => [map, map % across, Math.floor(map / across)]);

  const cells = range(side > 1 || layer.w ? count : 0).map((map) => {
    const cell = element(layer.w ? "label.map" : "div.map");
    if (side > 1 && count > 1 && count <= NUMBERED) cell.append(element("span.badge", {}, map));
    if (layer.w) {
      cell.title = `${layer.name} map ${map}`;
      const radio = element("input", { type: "radio", name: pass, "aria-label": cell.title });
      radio.onchange = () => pickMap(depth, map);
      cell.append(radio);
    }
    return cell;
  });
  const body = element(
    side > 1 ? "div.maps" : "div.maps.units",
    {},
    mosaic.canvas,
    mosaic.overlay(cells),
  );
  // A map's width grows as the root of its side: in proportion, the deep ones would be specks.
  const width = across * (count === BITMAP.units ? 1.15 : 0.92 * Math.sqrt(side));
  const paint = (tensor, scale) => mosaic.paint(tensor, scale, tiles);
  return { body, cells, paint, width: clamp(width, NARROWEST, side > 1 ? WIDEST : WIDEST / 2) };
}

function columnsFor(count, side) {
  if (count === BITMAP.units) return BITMAP.across;
  if (side === 1) return Math.max(Math.min(count, 5), Math.ceil(Math.sqrt(count / 2)));
  return count <= 3 ? 1 : Math.max(2, Math.round(Math.sqrt(count)));
}
