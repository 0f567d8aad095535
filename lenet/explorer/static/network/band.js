// One pass as a row of layers: their outputs going forward, or their δ going backward.

import { $, clamp, element, moves, range, widthOf, write } from "../dom.js";
import { createClasses } from "./classes.js";
import { gradientScale, valueScale } from "./colours.js";
import { createMosaic } from "./mosaic.js";

const PASSES = {
  forward: { key: "a", scaleOf: valueScale },
  backward: { key: "δ", scaleOf: gradientScale },
};
const FLOW_STEP = 170; // milliseconds from one layer to the one before
const BITMAP = { units: 84, across: 7 }; // F6, laid out like the codes
const NUMBERED = 20; // more maps than this are too small to carry their numbers
const COLOURS = ["red", "green", "blue"];
// In rem. Layers share the room. Those with too many maps for their share scroll downwards, and a
// row of too many layers scrolls sideways.
const [ROOM, BETWEEN] = [83, 0.6];
const [NARROWEST, USUAL, WIDEST, TALLEST] = [4.9, 7, 16, 16];
const CAPTION_LINES = 2.5; // a column is widened until its caption takes about so many
const SMALLEST = { map: 2.2, unit: 0.5 };

const isColour = ({ shape, kind }) => kind === "retina" && shape[0] === COLOURS.length;
const sideOf = ({ shape }) => Math.max(1, ...shape.slice(1));

/** Such as "C3 map 2", "F6 unit 7" or "Input red". */
export function nameOf(layer, map) {
  if (isColour(layer)) return `${layer.name} ${COLOURS[map]}`;
  if (layer.shape[0] === 1) return layer.name;
  return `${layer.name} ${sideOf(layer) > 1 || layer.w ? "map" : "unit"} ${map}`;
}

/** Scrolling a part of one pass scrolls the same part of the other. */
export function scrollTogether() {
  const [ones, others] = Object.keys(PASSES).map((pass) =>
    document.querySelectorAll(`#${pass} :is(.layers, .window)`),
  );
  const echoes = new Set(); // each would drag its leader back by a frame
  const follow = (led, leader) => () => {
    if (echoes.delete(leader)) return;
    const before = led.scrollLeft + led.scrollTop;
    led.scrollTo(leader.scrollLeft, leader.scrollTop);
    if (led.scrollLeft + led.scrollTop !== before) echoes.add(led);
  };
  ones.forEach((one, i) => {
    [one.onscroll, others[i].onscroll] = [follow(others[i], one), follow(one, others[i])];
  });
}

export function createBand(pass, network, { pickMap, pickTarget }) {
  const { key, scaleOf } = PASSES[pass];
  const { layers } = network;
  const classes = createClasses(pass, network, pickTarget);
  const widths = widthsOf(layers, ROOM - classes.width);
  const maps = widths.map((width, depth) =>
    createMaps(pass, layers[depth], width, (map) => pickMap(depth, map)),
  );
  const columns = [...maps, classes].map(({ body, width }, depth) => {
    const { name, shape } = layers[depth];
    const title = element("h3", {}, ...breakable(name), " ");
    if (pass === "forward") {
      const kind = kindOf(layers, depth);
      const size = element("small", {}, ...breakable(sizeOf(shape)));
      title.append(size, element("small.kind", {}, ...breakable(kind)));
    }
    const caption = element("p.scale");
    const attributes = { "data-layer": name, "--width": width, "--depth": depth };
    return { body, width, caption, root: element("div.layer", attributes, title, body, caption) };
  });
  const tracks = columns.map(({ width }) => `minmax(${width}rem, ${1.35 * width}rem)`);
  $(`#${pass} .layers`).style.setProperty("--widths", tracks.join(" "));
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
    const { reads, sources } = layers[picked.depth];
    maps.forEach(({ cells }, depth) =>
      cells.forEach((cell, map) => {
        const chosen = depth === picked.depth && map === picked.map;
        cell.classList.toggle("picked", chosen);
        cell.classList.toggle("read", depth === sources[0] && reads[picked.map].includes(map));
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

/** Such as "add of c2 and stem, relu". A layer that reads only the one before does not say so. */
function kindOf(layers, depth) {
  const { name, kind, sources } = layers[depth];
  if (sources.every((source) => source === depth - 1)) return kind === name ? "" : kind;
  const names = sources.map((source) => layers[source].name);
  return kind.replace(/(?=,|$)/, () => ` of ${names.join(" and ")}`);
}

const piecesOf = (text) => text.split(/(?<=[._@ ])/);
const breakable = (text) => piecesOf(text).flatMap((piece) => [piece, element("wbr")]);

/** The least width in which a layer's name and caption stay whole, and take few lines. */
function roomForWords(layers, depth) {
  const [name, kind] = [layers[depth].name, kindOf(layers, depth)];
  const pieces = [
    ...piecesOf(name).map((piece) => widthOf(piece, "h3")),
    ...piecesOf(kind).map((piece) => widthOf(piece.trim(), "small")),
  ];
  return Math.max(...pieces, widthOf(name, "h3") / 2, widthOf(kind, "small") / CAPTION_LINES);
}

function sizeOf([count, rows, columns]) {
  if (!rows) return `${count}`;
  return count === 1 ? `${rows}×${columns}` : `${count}@${rows}×${columns}`;
}

/** Of all but the last layer. */
function widthsOf(layers, room) {
  const columns = layers.slice(0, -1).map((layer, depth) => {
    const least = Math.max(NARROWEST, roomForWords(layers, depth));
    return { least, extra: Math.max(0, roomForMaps(layer) - least) };
  });
  const extras = columns.reduce((sum, { extra }) => sum + extra, 0);
  const left = columns.reduce((rest, { least }) => rest - least - BETWEEN, room);
  const share = left < 0 ? 0.4 : Math.min(1, left / extras); // if it scrolls anyway, a little more
  return columns.map(({ least, extra }) => least + share * extra);
}

/** A map's width grows as the root of its side: in proportion, the deep ones would be specks. */
function roomForMaps(layer) {
  const [count, side] = [layer.shape[0], sideOf(layer)];
  const each = count === BITMAP.units ? 1.15 : 0.92 * Math.sqrt(side);
  return clamp(columnsFor(count, side) * each, USUAL, side > 1 ? WIDEST : WIDEST / 2);
}

function createMaps(pass, layer, width, pickMap) {
  const planes = pass === "forward" && isColour(layer) ? COLOURS.length : 1;
  const [count, side] = [layer.shape[0] / planes, sideOf(layer)];
  const smallest = side > 1 ? Math.max(SMALLEST.map, 0.55 * Math.sqrt(side)) : SMALLEST.unit;
  const across = clamp(Math.round(width / smallest), 1, columnsFor(count, side));
  const gap = side === 1 ? 0 : Math.ceil(side / 14);
  const down = Math.ceil(count / across);
  const name = (map) =>
    (pass === "forward" ? "" : "δ at ") + (planes > 1 ? layer.name : nameOf(layer, map));
  const mosaic = createMosaic(layer.shape.slice(1), { across, down, gap, planes, name });
  const tiles = range(count).map((map) => [map, map % across, Math.floor(map / across)]);

  const cells = range(side > 1 || layer.w ? count : 0).map((map) => {
    const cell = element(layer.w ? "label.map" : "div.map");
    if (count > 1 && isColour(layer)) cell.append(element("span.badge.colour", {}, COLOURS[map]));
    else if (side > 1 && count > 1 && count <= NUMBERED)
      cell.append(element("span.badge", {}, map));
    if (layer.w) {
      cell.title = `${layer.name} map ${map}`;
      const radio = element("input", { type: "radio", name: pass, "aria-label": cell.title });
      radio.onchange = () => pickMap(map);
      cell.append(radio);
    }
    return cell;
  });
  const tag = side > 1 ? "div.maps" : "div.maps.units";
  const all = element(tag, {}, mosaic.canvas, mosaic.overlay(cells));
  const isTall = (width * mosaic.canvas.height) / mosaic.canvas.width > TALLEST;
  const body = element(isTall ? "div.window.tall" : "div.window", {}, all);
  const paint = (tensor, scale) => mosaic.paint(tensor, scale, tiles);
  return { body, cells, paint, width };
}

function columnsFor(count, side) {
  if (count === BITMAP.units) return BITMAP.across;
  if (side === 1) return Math.max(Math.min(count, 5), Math.ceil(Math.sqrt(count / 2)));
  return count <= 3 ? 1 : Math.max(2, Math.round(Math.sqrt(count)));
}
