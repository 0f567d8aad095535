// The two views, and the links that switch between them.

import { complain } from "./api.js";
import { $ } from "./dom.js";
import { startNetwork } from "./network/network.js";
import { startStepper } from "./stepper/stepper.js";

function showView() {
  const shown = location.hash === "#convolution" ? "#convolution" : "#network";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === shown ? "page" : null;
    $(`${link.hash}-view`).hidden = link.hash !== shown;
  }
  complain(null);
}

addEventListener("hashchange", showView);
showView();
startNetwork().catch(complain);
startStepper().catch(complain);
