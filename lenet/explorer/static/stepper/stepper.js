// The view of one convolution: its settings, and the step on show.

import { ask, updater } from "../api.js";
import { $, clamp, element, moves, range } from "../dom.js";
import { showGrids } from "./grids.js";
import { lesson, TRAIL } from "./lesson.js";
import { followWindow } from "./window.js";

// These leave a window over at the end, which is the case that is easy to get wrong.
const START = { size: 4, kernel: 3, stride: 2, padding: 1 };

export async function startStepper() {
  const limits = await ask("convolution/limits");
  const menus = Object.keys(START).map((name) => {
    const [menu, [least, most]] = [$(`#settings [name=${name}]`), limits[name]];
    menu.append(
      ...range(most + 1)
        .slice(least)
        .map((value) => new Option(value)),
    );
    menu.value = START[name];
    return menu;
  });
  let [seed, place, example] = [0, 0, null];

  const radios = lesson(START).map(({ name }, i) => {
    const radio = element("input", { type: "radio", name: "step" });
    radio.onchange = () => show(i);
    $("#steps").append(element("label", {}, radio, name));
    return radio;
  });

  const view = $("#convolution-view");
  const update = updater(view, request, (answer) => {
    example = answer;
    view.classList.remove("stale");
    show(place);
  });

  async function request() {
    const settings = Object.fromEntries(menus.map(({ name, value }) => [name, Number(value)]));
    view.classList.add("stale"); // if these settings are refused, the old numbers stay faded
    return { ...settings, ...(await ask("convolution", { ...settings, seed })) };
  }

  function show(wanted) {
    place = clamp(wanted, 0, radios.length - 1);
    const { name, formula, text, row, slides } = lesson(example)[place];
    radios[place].checked = true;
    $("#back").ariaDisabled = place === 0;
    $("#onward").ariaDisabled = place === radios.length - 1;
    $("#formula").textContent = formula;
    $("#explanation").textContent = text;
    $("#sum").textContent = "";
    const tables = showGrids($("#stage"), row, example);
    if (slides) followWindow(tables, slides);
    if (name === "Rotate" && moves()) turn(tables[1]);
    showGrids($("#trail"), TRAIL, example);
    for (const figure of $("#trail").querySelectorAll("figure")) {
      figure.classList.toggle("current", row.includes(figure.dataset.grid));
    }
  }

  $("#settings").onchange = update;
  $("#reroll").onclick = () => {
    seed += 1;
    update();
  };
  $("#back").onclick = () => show(place - 1);
  $("#onward").onclick = () => show(place + 1);
  update();
}

/** Turns the table into place, while its numbers turn the other way to stay upright. */
function turn(table) {
  const timing = { delay: 300, duration: 1100, easing: "ease-in-out", fill: "backwards" };
  table.animate({ rotate: ["-180deg", "0deg"] }, timing);
  for (const cell of table.querySelectorAll("td"))
    cell.animate({ rotate: ["180deg", "0deg"] }, timing);
}
