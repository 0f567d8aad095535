// The settings and the step, kept in the address, so that a reload or a link finds them again.

import { $, clamp } from "../dom.js";

// These leave a window over at the end, which is the case that is easy to get wrong.
export const START = { size: 4, kernel: 3, stride: 2, padding: 1, seed: 0, step: 1 };

const isShown = () => location.hash.startsWith("#convolution");

/** `limits` has the least and the most of each. What the address lacks comes from `otherwise`. */
export function readPlace(limits, otherwise) {
  const given = new URLSearchParams(isShown() ? location.hash.split("?")[1] : "");
  return Object.fromEntries(
    Object.entries(otherwise).map(([name, usual]) => {
      const value = parseInt(given.get(name));
      return [name, Number.isNaN(value) ? usual : clamp(value, ...limits[name])];
    }),
  );
}

export function writePlace(place) {
  const hash = `#convolution?${new URLSearchParams(place)}`;
  $("#convolution-link").href = hash;
  if (isShown() && location.hash !== hash) history.replaceState(null, "", hash);
}
