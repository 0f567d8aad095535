// The value of the entry under the pointer, and of one that a click or a tap has pinned.

import { $, clamp, number, write } from "../dom.js";
import { entryAt } from "./mosaic.js";

const CLEARANCE = 24; // pixels between the pointer and its label

export function createProbe(view) {
  let [pointer, pinned] = [null, null];
  let isFinger = false; // which points at nothing once lifted, so the pin carries the label
  const words = (entry) => (entry ? `${entry.name}: ${entry.values().map(number).join(", ")}` : "");

  function show() {
    if (!pinned?.canvas.isConnected) pinned = null;
    write($("#pinned"), words(pinned));
    const pin = pinned?.place();
    $("#pin").hidden = !pin || entryAt(...pin)?.name !== pinned.name; // it may be scrolled away
    if (pin) move($("#pin"), pin[0] + scrollX, pin[1] + scrollY);
    const place = isFinger ? !$("#pin").hidden && pin : pointer;
    write($("#pointed"), place ? words(entryAt(...place)) : "");
    if (place) label(...place);
  }

  /** Below the place, or above it where a finger or the window's edge would hide that. */
  function label(x, y) {
    const { offsetWidth: width, offsetHeight: height } = $("#pointed");
    const { clientWidth, clientHeight } = document.documentElement;
    const [above, below] = [y - CLEARANCE - height, y + CLEARANCE];
    const isAbove = isFinger ? above >= 0 : below + height > clientHeight;
    move($("#pointed"), clamp(x - width / 2, 0, clientWidth - width), isAbove ? above : below);
  }

  view.onpointermove = view.onpointerdown = ({ clientX, clientY, buttons, pointerType }) => {
    isFinger = pointerType === "touch";
    pointer = [clientX, clientY];
    if (!buttons) show(); // not while drawing
  };
  view.onpointerleave = () => {
    pointer = null;
    show();
  };
  view.onclick = ({ clientX: x, clientY: y, detail: clicks }) => {
    const entry = clicks ? entryAt(x, y) : null; // the keyboard makes clicks too, at no place
    if (entry) pinned = entry.name === pinned?.name ? null : entry;
    show();
  };
  addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    pinned = null;
    show();
  });
  addEventListener("resize", show);
  addEventListener("scroll", show, { capture: true }); // of the page, or of any part

  return { show };
}

const move = ({ style }, x, y) => Object.assign(style, { left: `${x}px`, top: `${y}px` });
