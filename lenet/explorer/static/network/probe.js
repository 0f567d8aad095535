// The value of the entry under the pointer, and of one that a click has pinned.

import { $, number, write } from "../dom.js";
import { entryAt } from "./mosaic.js";

export function createProbe(view) {
  let [pointed, pinned] = [null, null];
  const words = (entry) => (entry ? `${entry.name}: ${number(entry.value())}` : "");

  function show() {
    if (!pinned?.canvas.isConnected) pinned = null;
    write($("#pointed"), words(pointed));
    write($("#pinned"), words(pinned));
    $("#pin").hidden = !pinned;
    if (!pinned) return;
    const [box, [x, y]] = [pinned.canvas.getBoundingClientRect(), pinned.centre];
    const [left, top] = [box.left + x * box.width + scrollX, box.top + y * box.height + scrollY];
    Object.assign($("#pin").style, { left: `${left}px`, top: `${top}px` });
  }

  view.onpointermove = ({ clientX: x, clientY: y, buttons }) => {
    if (buttons) return; // drawing
    pointed = entryAt(x, y);
    const translate = `${(-100 * x) / innerWidth}% 1.5rem`; // so that it stays in the window
    Object.assign($("#pointed").style, { left: `${x}px`, top: `${y}px`, translate });
    show();
  };
  view.onpointerleave = () => {
    pointed = null;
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

  return { show };
}
