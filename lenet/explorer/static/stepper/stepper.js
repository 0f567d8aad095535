// The view of one convolution: its settings, and the step on show.

import { ask, updater } from "../api.js";
import { $, clamp, element, moves, range, write } from "../dom.js";
import { showGrids } from "./grids.js";
import { findingOf, lesson, routeOf, TRAIL } from "./lesson.js";
import { addressOf, isShown, readPlace, START, writePlace } from "./place.js";
import { followWindow } from "./window.js";

export async function startStepper() {
  const radios = lesson(START).map(({ name }, i) => {
    const radio = element("input", { type: "radio", name: "step" });
    radio.onchange = () => go({ step: i + 1 });
    $("#steps").append(element("label", {}, radio, name));
    return radio;
  });
  const limits = { ...(await ask("convolution/limits")), step: [1, radios.length] };
  const menus = [...document.querySelectorAll("#settings select")];
  for (const menu of menus) {
    const [least, most] = limits[menu.name];
    menu.append(...range(most + 1 - least).map((i) => new Option(least + i)));
    menu.onchange = () => go({ [menu.name]: Number(menu.value) });
  }
  let [place, example] = [START, null]; // no example while the settings are refused
  const update = updater($("#convolution-view"), request, show, () => show(null));

  async function request() {
    const { step, ...settings } = place;
    return { ...settings, ...(await ask("convolution", settings)) };
  }

  function go(changes) {
    place = { ...place, ...changes };
    place.step = clamp(place.step, ...limits.step);
    writePlace(place);
    for (const menu of menus) menu.value = place[menu.name];
    radios[place.step - 1].checked = true;
    $("#back").ariaDisabled = place.step === 1;
    $("#onward").ariaDisabled = place.step === radios.length;
    if (Object.keys(changes).every((name) => name === "step")) show(example);
    else update();
  }

  function show(answer) {
    example = answer;
    const steps = example ? lesson(example) : [];
    radios.forEach(({ parentNode: label }, i) => {
      const isWrong = example?.blamed.includes(steps[i].makes) ?? false;
      label.classList.toggle("wrong", isWrong);
      label.title = isWrong ? "This step goes wrong" : "";
    });
    for (const part of ["#formula", "#explanation", "#route", "#sum", "#trail-sum"])
      write($(part), "");
    for (const part of ["#stage", "#trail"]) $(part).replaceChildren();
    write($("#whose"), example?.whose ?? "");
    write($("#finding"), example ? findingOf(example) : "");
    $("#elsewhere").hidden = !example?.elsewhere;
    $("#elsewhere").href = addressOf({ ...place, ...example?.elsewhere });
    $("#glance").hidden = !example;
    if (example) showStep(steps[place.step - 1], example);
  }

  $("#reroll").onclick = () => go({ seed: (place.seed + 1) % limits.seed[1] });
  $("#back").onclick = () => go({ step: place.step - 1 });
  $("#onward").onclick = () => go({ step: place.step + 1 });
  addEventListener("hashchange", () => isShown() && go(readPlace(limits)));
  go(readPlace(limits));
}

function showStep(step, example) {
  const { formula, text, row, makes, slides } = step;
  write($("#formula"), formula);
  write($("#explanation"), text);
  write($("#route"), routeOf(step, example));
  const tables = showGrids($("#stage"), row, example, makes);
  if (slides) followWindow(tables, slides, example.borders.full, $("#sum"))?.begin();
  if (makes === "rotated" && !example.differences.rotated && moves()) turn(tables[1]);
  const trail = showGrids($("#trail"), TRAIL, example);
  followWindow(trail.slice(2), 1, example.borders.full, $("#trail-sum"));
  for (const figure of $("#trail").querySelectorAll("figure")) {
    figure.classList.toggle("current", row.includes(figure.dataset.grid));
  }
}

/** Turns the table into place, while its numbers turn the other way to stay upright. */
function turn(table) {
  const timing = { delay: 300, duration: 1100, easing: "ease-in-out", fill: "backwards" };
  table.animate({ rotate: ["-180deg", "0deg"] }, timing);
  for (const cell of table.querySelectorAll("td"))
    cell.animate({ rotate: ["180deg", "0deg"] }, timing);
}
