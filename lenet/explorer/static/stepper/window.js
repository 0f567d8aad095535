// Pointing at an entry of a correlation shows the window and the products that it came from.

import { $, ARROWS, clamp, element } from "../dom.js";

/** The tables are those of `over ⊗ kernel = result`. Every number shown is read from them. */
export function followWindow([over, kernel, result], stride) {
  const cellsOf = (table) => [...table.querySelectorAll("td")];
  const factor = ({ textContent: text }) => (text.startsWith("−") ? `(${text})` : text);
  const [side, last] = [kernel.rows.length, result.rows.length - 1];
  let here;

  function point(column, row) {
    here = [column, row];
    for (const cell of [over, result].flatMap(cellsOf)) cell.classList.remove("lit");
    const products = cellsOf(kernel).flatMap((weight, i) => {
      const cell =
        over.rows[row * stride + Math.floor(i / side)].cells[column * stride + (i % side)];
      cell.classList.add("lit");
      const factors = [cell, weight].map(factor);
      return factors.includes("0") ? [] : [factors.join("·")];
    });
    const entry = result.rows[row].cells[column];
    entry.classList.add("lit");
    $("#sum").textContent = `${products.join(" + ") || "only zeros"} = ${entry.textContent}`;
  }

  result.tabIndex = 0;
  result.ariaLabel = "The result. The arrow keys move the window.";
  result.onpointerover = ({ target }) => {
    if (target.matches("td")) point(target.cellIndex, target.parentNode.rowIndex);
  };
  result.onkeydown = (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    point(...here.map((index, axis) => clamp(index + ARROWS[event.key][axis], 0, last)));
  };
  result.after(element("small", {}, "point at an entry"));
  point(Math.ceil(last / 3), Math.ceil(last / 3));
}
