// Asking the server.

import { $, sentence } from "./dom.js";

/** A GET, or with a body a POST. Tensors arrive as { shape, values }. */
export async function ask(route, query = {}, body = undefined) {
  const method = body === undefined ? "GET" : "POST";
  const url = `api/${route}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { method, body }).catch(() => {
    throw new Error("the server does not answer; start lenet explore again");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  const isJson = response.headers.get("Content-Type") === "application/json";
  return isJson ? response.json() : unpack(await response.arrayBuffer());
}

/** Reads what wire.py writes. */
function unpack(buffer) {
  const end = 4 + new DataView(buffer).getUint32(0, true);
  const numbers = new Float32Array(buffer.slice(end));
  return JSON.parse(new TextDecoder().decode(buffer.slice(4, end)), (_, value) => {
    if (value?.float32 === undefined) return value;
    const { shape, float32: offset } = value;
    return { shape, values: numbers.subarray(offset, offset + shape.reduce((a, b) => a * b)) };
  });
}

/**
 * Returns a function that awaits `request()` and calls `show(answer, isLast)`, or says what went
 * wrong. Calls made meanwhile become one more request, so a quick pen builds no queue, and an old
 * answer never replaces a newer one.
 */
export function updater(view, request, show) {
  let asking = false;
  let wantedSince = null;

  async function proceed() {
    asking = wantedSince !== null;
    if (!asking) return;
    const start = wantedSince;
    wantedSince = null;
    view.ariaBusy = true;
    try {
      // The server works on the next while this is drawn. Without `void`, we would wait for it.
      const answer = await request().finally(() => void proceed());
      show(answer, !asking);
      complain(null);
    } catch (error) {
      complain(error);
    }
    view.ariaBusy = asking;
    performance.clearMeasures("update");
    performance.measure("update", { start }); // for the browser's profiler and the benchmark
  }

  return () => {
    wantedSince ??= performance.now();
    if (!asking) proceed();
  };
}

export function complain(error) {
  $("#problem").textContent = error ? sentence(error.message) : "";
}
