// A row of grids of numbers, with signs between them.

import { element, signed } from "../dom.js";
import { CAPTIONS } from "./lesson.js";

const VALUES = ["paddedX", "dwOver", "w", "z", "rotated"]; // the others are gradients, and tinted
const RESULTS = ["z", "dx", "dw", "db"];

/**
 * Fills `parent`, and returns the row's tables, with null for a grid that the code did not make.
 * The right grid for `checked` follows them, if the example has one.
 */
export function showGrids(parent, row, example, checked) {
  const { grids, right, differences } = example;
  const tables = [];
  const items = row.map((name) => {
    if (!(name in CAPTIONS)) return element("span.operator", {}, name);
    const isWrong = name in differences;
    const caption =
      isWrong && !RESULTS.includes(name) ? `used for ${CAPTIONS[name]}` : CAPTIONS[name];
    tables.push(createTable(name, grids[name], example));
    return figure(isWrong ? "figure.wrong" : "figure", name, caption, tables.at(-1));
  });
  if (checked in right) {
    const caption = RESULTS.includes(checked) ? `torch's ${checked}` : CAPTIONS[checked];
    const table = createTable(checked, right[checked], example);
    items.push(
      grids[checked] || checked in differences ? verdict(checked in differences) : "",
      figure("figure", `${checked}Right`, caption, table),
    );
  }
  parent.replaceChildren(...items);
  // The style sheet sizes the cells from these, so that the row fits.
  const shown = [...parent.querySelectorAll("table")];
  const across = shown.reduce((sum, { rows }) => sum + rows[0].cells.length + 2, 0);
  parent.style.setProperty("--cells", across);
  parent.style.setProperty("--tallest", Math.max(...shown.map(({ rows }) => rows.length)));
  return tables;
}

const figure = (tag, name, caption, table) =>
  element(
    tag,
    { "data-grid": name },
    element("figcaption", {}, caption),
    table ?? element("p.quiet", {}, "no grid"),
  );

const verdict = (differs) =>
  differs
    ? element("span.operator.verdict.wrong", {}, "≠", element("small", {}, "✗ differs"))
    : element("span.operator.verdict", {}, "=", element("small", {}, "✓ agrees"));

function createTable(name, grid, example) {
  if (!grid) return null;
  const rows = grid.map((values, i) =>
    element(
      "tr",
      {},
      ...values.map((value, j) =>
        element(`td.${kindOf(name, grid, i, j, example)}`, {}, signed(value)),
      ),
    ),
  );
  const longest = Math.max(...grid.flat().map((value) => String(value).length));
  const tag = VALUES.includes(name) ? "table" : "table.gradient";
  return element(tag, { "--characters": longest }, ...rows);
}

/** How a cell is shaded. No number of x or δ is zero, so each zero was put there by a step. */
function kindOf(name, grid, i, j, { grids, stride, borders }) {
  const border = borders[name] ?? 0;
  const isBorder = Math.min(i, j, grid.length - 1 - i, grid[0].length - 1 - j) < border;
  if (isBorder && (name === "full" || grid[i][j] === 0)) return "border";
  if (!["unskipped", "padded", "dwKernel"].includes(name) || grid[i][j] !== 0) return "entry";
  return Math.max(i, j) - border > (grids.δ.length - 1) * stride ? "appended" : "inserted";
}
