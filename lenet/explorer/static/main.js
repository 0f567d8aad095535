// The two views, and the links that switch between them.

import { complain, followRestarts, showProblem } from "./api.js";
import { $ } from "./dom.js";
import { startNetwork } from "./network/network.js";
import { startStepper } from "./stepper/stepper.js";

function showView() {
  const shown = location.hash.startsWith("#convolution") ? "convolution" : "network";
  for (const view of ["network", "convolution"]) {
    $(`#${view}-link`).ariaCurrent = view === shown ? "page" : null;
    $(`#${view}-view`).hidden = view !== shown;
  }
  showProblem();
}

addEventListener("hashchange", showView);
showView();
startNetwork().catch((error) => complain($("#network-view"), error));
startStepper().catch((error) => complain($("#convolution-view"), error));
followRestarts();
