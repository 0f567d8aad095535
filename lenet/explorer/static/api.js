// Asking the server.

import { $, sentence, write } from "./dom.js";

const PATIENCE = 2000; // milliseconds between looks at whether the server has been restarted
const problems = new Map(); // each view keeps its own
let start = null; // of the server that this page belongs to

/** A GET, or with a body a POST. Tensors arrive as { shape, values }. */
export async function ask(route, query = {}, body = undefined) {
  const method = body === undefined ? "GET" : "POST";
  const url = `api/${route}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { method, body }).catch(() => {
    throw new Error("the server does not answer; start lenet explore again");
  });
  start ??= response.headers.get("Lenet-Start");
  if (start !== response.headers.get("Lenet-Start")) {
    location.reload(); // it may hold another network, or other code
    return new Promise(() => {}); // so its numbers never reach this page
  }
  if (!response.ok) throw new Error((await response.json()).error);
  const isJson = response.headers.get("Content-Type") === "application/json";
  return isJson ? response.json() : unpack(await response.arrayBuffer());
}

/** Any answer tells of a restart, so an idle page asks for the smallest. */
export function followRestarts() {
  setInterval(() => document.hidden || ask("convolution/limits").catch(() => {}), PATIENCE);
}

/** Reads what `_packed` in app.py writes. */
function unpack(buffer) {
  const end = 4 + new DataView(buffer).getUint32(0, true);
  const numbers = new Float32Array(buffer.slice(end));
  return JSON.parse(new TextDecoder().decode(buffer.slice(4, end)), (_, value) => {
    if (value?.float32 === undefined) return value;
    const { shape, float32: offset } = value;
    return { shape, values: numbers.subarray(offset, offset + shape.reduce((a, b) => a * b, 1)) };
  });
}

/**
 * Returns a function that awaits `request()` and calls `show(answer, isLast)`, or says what went
 * wrong and calls `fail()`. Calls made meanwhile become one more request, so a quick pen builds no
 * queue, and an old answer never replaces a newer one.
 */
export function updater(view, request, show, fail = () => {}) {
  let asking = false;
  let wantedSince = null;

  async function proceed() {
    asking = wantedSince !== null;
    if (!asking) return;
    const since = wantedSince;
    wantedSince = null;
    view.ariaBusy = true;
    try {
      // The server works on the next while this is drawn. Without `void`, we would wait for it.
      const answer = await request().finally(() => void proceed());
      show(answer, !asking);
      complain(view, null);
    } catch (error) {
      complain(view, error);
      fail();
    }
    view.ariaBusy = asking;
    performance.clearMeasures("update");
    performance.measure("update", { start: since }); // for the profiler and the benchmark
  }

  return () => {
    wantedSince ??= performance.now();
    if (!asking) proceed();
  };
}

export function complain(view, error) {
  problems.set(view, error ? sentence(error.message) : "");
  showProblem();
}

export function showProblem() {
  write($("#problem"), problems.get($("main:not([hidden])")) ?? "");
}
