// The settings and the step, kept in the address, so that a reload or a link finds them again.

import { $, clamp } from "../dom.js";

// Smaller sizes hide mistakes. Here δ′ is 5 wide: not 4 with its last row left out, nor k times δ,
// nor as wide as x. And the border of s − 1 is not p, k or k − 1.
export const START = { size: 7, kernel: 5, stride: 3, padding: 1, seed: 0, step: 1 };

export const isShown = () => location.hash.startsWith("#convolution");

/** `limits` has the least and the most of each. What the address lacks comes from START. */
export function readPlace(limits) {
  const given = new URLSearchParams(isShown() ? location.hash.split("?")[1] : "");
  return Object.fromEntries(
    Object.entries(START).map(([name, usual]) => {
      const value = parseInt(given.get(name));
      return [name, Number.isNaN(value) ? usual : clamp(value, ...limits[name])];
    }),
  );
}

export const addressOf = (place) => `#convolution?${new URLSearchParams(place)}`;

export function writePlace(place) {
  const hash = addressOf(place);
  $("#convolution-link").href = hash;
  if (isShown() && location.hash !== hash) history.replaceState(null, "", hash);
}
