// A row of grids of numbers, with signs between them.

import { element, signed } from "../dom.js";
import { CAPTIONS } from "./lesson.js";

const VALUES = ["paddedX", "w", "z", "rotated"]; // the other grids are gradients, and are tinted

/** Fills `parent`, and returns the row's tables. */
export function showGrids(parent, row, example) {
  const tables = [];
  const items = row.flatMap((name) => {
    if (!(name in CAPTIONS)) return [element("span.operator", {}, name)];
    const table = createTable(name, example);
    tables.push(table);
    const figure = element(
      "figure",
      { "data-grid": name },
      element("figcaption", {}, CAPTIONS[name]),
      table,
    );
    return name.endsWith("Torch")
      ? [verdict(example.agrees[name.replace("Torch", "")]), figure]
      : [figure];
  });
  const sides = tables.map(({ rows }) => rows.length);
  // The style sheet sizes the cells from these, so that the row fits.
  parent.style.setProperty(
    "--cells",
    sides.reduce((sum, side) => sum + side + 2, 0),
  );
  parent.style.setProperty("--tallest", Math.max(...sides));
  parent.replaceChildren(...items);
  return tables;
}

const verdict = (agrees) =>
  agrees
    ? element("span.operator.verdict", {}, "=", element("small", {}, "✓ agrees"))
    : element("span.operator.verdict.wrong", {}, "≠", element("small", {}, "✗ differs"));

function createTable(name, example) {
  const grid = example.grids[name];
  const rows = grid.map((values, i) =>
    element(
      "tr",
      {},
      ...values.map((value, j) => {
        const kind = kindOf(name, Math.min(i, j), Math.max(i, j), value, example);
        return element(`td.${kind}`, {}, signed(value));
      }),
    ),
  );
  const longest = Math.max(...grid.flat().map((value) => String(value).length));
  const tag = VALUES.includes(name) ? "table" : "table.gradient";
  return element(tag, { "--characters": longest }, ...rows);
}

/** How a cell is shaded. The grids are square, so its lesser and greater index are enough. */
function kindOf(name, lesser, greater, value, { grids, kernel, padding, appended }) {
  const side = grids[name].length;
  const border = { paddedX: padding, full: padding, padded: kernel - 1 }[name] ?? 0;
  if (lesser < border || greater >= side - border) return "border";
  if (name !== "unskipped" && name !== "padded") return "entry";
  if (greater >= side - border - appended) return "appended";
  return value === 0 ? "inserted" : "entry";
}
