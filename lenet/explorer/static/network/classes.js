// The output layer: a card for each class, with its code and its distance, or with its δ.

import { clamp, element, number, range, widthOf, write } from "../dom.js";
import { gradientScale, valueScale } from "./colours.js";
import { createTile } from "./mosaic.js";

const CARDS = 10; // of more classes, the best few and the target are shown
const BESIDE_NAME = 3; // rem of a card that its picture and its margins take
const [NARROWEST, WIDEST] = [9.5, 17]; // rem, of a card with a long name

export function createClasses(pass, { classes, codes, smallestWins }, pickTarget) {
  const cards = range(Math.min(CARDS, classes.length)).map(() => {
    const picture =
      pass === "backward" ? createTile([]) : codes && createTile(codes.shape.slice(1));
    const [name, value, bar] = ["b", "span.value", "span.bar"].map((tag) => element(tag));
    const root = element("button.class", {}, picture?.canvas ?? "", name, value, bar);
    root.onclick = () => pickTarget(root.value);
    return { root, picture, name, value, bar };
  });
  const codeScale = codes && valueScale(codes);

  function choose({ ranking, target }) {
    if (classes.length <= CARDS) return range(classes.length);
    const best = ranking.slice(0, CARDS);
    return best.includes(target) ? best : [...best.slice(0, -1), target];
  }

  /** Returns the caption. */
  function show(passes) {
    const { a, δ } = passes.layers.at(-1);
    const { values } = pass === "forward" ? a : δ;
    const low = pass === "forward" && !smallestWins ? Math.min(...values) : 0;
    const lengths = values.map((value) => Math.abs(value - low));
    const longest = Math.max(...lengths) || 1;
    const marked = pass === "forward" ? passes.ranking[0] : passes.target;
    choose(passes).forEach((i, place) => {
      const { root, picture, name, value, bar } = cards[place];
      root.value = i;
      root.title = `Make ${classes[i]} the target`;
      root.classList.toggle("marked", i === marked);
      write(name, classes[i]);
      write(value, number(values[i]));
      bar.style.setProperty("--length", `${(100 * lengths[i]) / longest || 0}%`);
      if (pass === "backward") picture.paint(δ, gradientScale(δ), i);
      else picture?.paint(codes, codeScale, i);
    });
    if (pass === "backward") return "click one to make it the target";
    const rule = smallestWins ? "distances: the smallest wins" : "scores: the largest wins";
    return classes.length > CARDS ? `${CARDS} of ${classes.length} ${rule}` : rule;
  }

  const long = classes.some((name) => name.length > 2);
  const body = element(long ? "div.classes.long" : "div.classes", {}, ...cards.map((c) => c.root));
  const longest = classes.reduce((one, other) => (other.length > one.length ? other : one));
  const card = long ? clamp(widthOf(longest, "b") + BESIDE_NAME, NARROWEST, WIDEST) : 8;
  return { body, width: 2 * card, show };
}
