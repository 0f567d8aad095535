// Pointing at an entry of a correlation shows the window and the products that it came from.
// A click pins the entry, and another lets it go.

import { ARROWS, clamp, element, signed } from "../dom.js";

/**
 * The tables are those of `over ⊗ kernel = result`, and perhaps of that result with a border of
 * `cut` cropped. Every factor shown in `output` is read from them.
 */
export function followWindow([over, kernel, result, cropped], stride, cut, output) {
  if (!over || !kernel || !result) return null;
  const targets = [[result, 0], ...(cropped ? [[cropped, cut]] : [])];
  const cellAt = (table, column, row) => table.rows[row]?.cells[column];
  let [here, pinned] = [[0, 0], false];

  /** The place is one of `result`. The sum is held against the entry of `table`. */
  function point(table, offset, [column, row]) {
    here = [column, row];
    const terms = [...kernel.querySelectorAll("td")].map((weight) => {
      const [i, j] = placeOf(weight);
      return [cellAt(over, column * stride + i, row * stride + j), weight];
    });
    const entries = targets.map(([each, by]) => cellAt(each, column - by, row - by));
    const lit = new Set([...terms.map(([cell]) => cell), ...entries]);
    for (const cell of [over, result, cropped].flatMap(cellsOf)) {
      cell.classList.toggle("lit", lit.has(cell));
      cell.classList.toggle("pinned", pinned && entries.includes(cell));
    }
    output.textContent = sumOf(terms, cellAt(table, column - offset, row - offset));
  }

  for (const [table, offset] of targets) {
    const under = (cell) => placeOf(cell).map((index) => index + offset);
    const last = under(cellsOf(table).at(-1));
    table.tabIndex = 0;
    table.ariaLabel = "A result. The arrow keys move the window.";
    table.onpointerover = ({ target }) => {
      if (target.matches("td") && !pinned) point(table, offset, under(target));
    };
    table.onclick = ({ target }) => {
      if (!target.matches("td")) return;
      pinned = !target.matches(".pinned");
      point(table, offset, under(target));
    };
    table.onkeydown = (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const move = (index, axis) => clamp(index + ARROWS[event.key][axis], offset, last[axis]);
      point(table, offset, here.map(move));
    };
  }

  /** Points at an entry, and invites the reader to. */
  function begin() {
    const [table, offset] = targets.at(-1);
    const start = placeOf(cellsOf(table).at(-1)).map((last) => offset + Math.ceil(last / 3));
    table.after(element("small", {}, "point, or click to pin"));
    point(table, offset, start);
  }

  return { begin };
}

const cellsOf = (table) => [...(table?.querySelectorAll("td") ?? [])];
const placeOf = (cell) => [cell.cellIndex, cell.parentNode.rowIndex];
const valueOf = (cell) => Number(cell.textContent.replace("−", "-"));

/** The sum is worked out here, as wrong code may have put something else in the entry. */
function sumOf(terms, entry) {
  if (terms.some(([cell]) => !cell)) return "No window belongs to this entry.";
  const factor = (cell) => (valueOf(cell) < 0 ? `(${cell.textContent})` : cell.textContent);
  const products = terms.filter((pair) => pair.every((cell) => valueOf(cell) !== 0));
  const sum = +products.reduce((total, [a, b]) => total + valueOf(a) * valueOf(b), 0).toFixed(2);
  const written = products.map((pair) => pair.map(factor).join("·")).join(" + ") || "only zeros";
  const clash = sum === valueOf(entry) ? "" : `, but the code has ${entry.textContent}`;
  return `${written} = ${signed(sum)}${clash}`;
}
