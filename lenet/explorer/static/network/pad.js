// The drawing pad, for mouse, finger and keyboard.

import { $, ARROWS, clamp, element } from "../dom.js";
import { valueScale } from "./colours.js";
import { createTile } from "./mosaic.js";

const PEN_WIDTH = 20;
const KEY_STEP = 14;
const SENT = 84; // pixels a side: plenty for 28x28

export function createPad(onDraw) {
  const canvas = $("#pad");
  const side = canvas.width;
  const context = canvas.getContext("2d", { willReadFrequently: true });
  Object.assign(context, { lineWidth: PEN_WIDTH, lineCap: "round", fillStyle: "white" });
  const sent = element("canvas", { width: SENT, height: SENT });
  let pen = [side / 2, side / 2];
  let pointer = null; // the one that is drawing; a second finger is ignored
  let borrowed = false; // a sample or an upload is on show, and the next stroke starts afresh

  function clear() {
    context.fillRect(0, 0, side, side);
    borrowed = false;
  }

  function drawTo(point) {
    if (borrowed) clear();
    context.beginPath();
    context.moveTo(...pen);
    context.lineTo(point[0] + 0.01, point[1]); // a line of no length would leave no dot
    context.stroke();
    moveTo(point);
    onDraw();
  }

  function moveTo(point) {
    pen = point;
    $("#pen").style.left = `${(100 * pen[0]) / side}%`;
    $("#pen").style.top = `${(100 * pen[1]) / side}%`;
  }

  const under = (event) =>
    [event.offsetX, event.offsetY].map((x) => (x * side) / canvas.clientWidth);

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || pointer !== null) return;
    pointer = event.pointerId;
    canvas.setPointerCapture(pointer);
    moveTo(under(event));
    drawTo(pen);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.pointerId === pointer) drawTo(under(event));
  });
  canvas.addEventListener("lostpointercapture", (event) => {
    if (event.pointerId === pointer) pointer = null;
  });
  canvas.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const point = pen.map((x, axis) => clamp(x + KEY_STEP * ARROWS[event.key][axis], 0, side));
    (event.shiftKey ? drawTo : moveTo)(point);
  });

  /** Shows a picture that came from elsewhere: RGB bytes, (3, rows, columns). */
  function show(picture) {
    const [, rows, columns] = picture.shape;
    const { canvas: small, paint } = createTile([rows, columns], null, 3);
    paint(picture, valueScale(picture, [0, 255]), 0);
    const [width, height] = [columns, rows].map((n) => (n * side) / Math.max(rows, columns));
    clear();
    context.imageSmoothingEnabled = false;
    context.drawImage(small, (side - width) / 2, (side - height) / 2, width, height);
    borrowed = true;
  }

  /** The drawing, a byte to a pixel, from 0 on paper to 255 on ink. */
  function ink() {
    const small = sent.getContext("2d", { willReadFrequently: true });
    small.imageSmoothingQuality = "medium";
    small.drawImage(canvas, 0, 0, SENT, SENT);
    const { data } = small.getImageData(0, 0, SENT, SENT);
    return new Uint8Array(SENT * SENT).map((_, i) => 255 - data[4 * i]);
  }

  clear();
  return { clear, show, ink };
}
