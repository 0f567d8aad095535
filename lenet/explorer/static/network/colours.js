// Numbers as colours. Values are grey, as in the 1998 paper. Gradients run from blue through white
// to orange, a pair that all the common kinds of colour blindness keep apart.

import { clamp, number, range } from "../dom.js";

const GREYS = ramp([255, 255, 255], [16, 20, 28]);
const BLUE_ORANGE = ramp(
  [8, 62, 130],
  [74, 150, 214],
  [250, 250, 250],
  [240, 148, 48],
  [150, 56, 0],
);

/** 255 pixels, each one RGBA word: an odd count, so that zero has the middle one. */
function ramp(...stops) {
  const bytes = range(255).flatMap((i) => {
    const place = (i / 254) * (stops.length - 1);
    const from = Math.min(Math.floor(place), stops.length - 2);
    const mix = (low, channel) => low + (stops[from + 1][channel] - low) * (place - from);
    return [...stops[from].map(mix), 255];
  });
  return new Uint32Array(Uint8ClampedArray.from(bytes).buffer);
}

function scale(colours, low, high, label) {
  const perStep = (high - low) / 254;
  const step = (value) => (perStep ? clamp(Math.round((value - low) / perStep), 0, 254) : 127);
  const byte = (value) => Math.round((step(value) * 255) / 254);
  return {
    label,
    colour: (value) => (Number.isNaN(value) ? 0 : colours[step(value)]),
    mix: (red, green, blue) => byte(red) | (byte(green) << 8) | (byte(blue) << 16) | (255 << 24),
  };
}

function extremes({ values }) {
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    if (values[i] < low) low = values[i];
    if (values[i] > high) high = values[i];
  }
  return [low, high];
}

/** White at the least value and black at the greatest. Mixed as colours, the greatest is bright. */
export function valueScale(tensor, [low, high] = extremes(tensor)) {
  return scale(GREYS, low, high > low ? high : low + 1, `${number(low)} to ${number(high)}`);
}

/** White at zero, and the deepest colour at the tensor's largest size. */
export function gradientScale(tensor) {
  const [low, high] = extremes(tensor);
  if (low > high) return scale(BLUE_ORANGE, 0, 0, "none"); // all NaN, which is left clear
  const most = Math.max(-low, high);
  return scale(BLUE_ORANGE, -most, most, `±${number(most)}`);
}
