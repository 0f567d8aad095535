// The network's view: what is on show, and the panels that show it.

import { ask, updater } from "../api.js";
import { $, number, range, write } from "../dom.js";
import { createBand, scrollTogether } from "./band.js";
import { gradientScale, valueScale } from "./colours.js";
import { createInside } from "./inside.js";
import { createKernels } from "./kernels.js";
import { createTile } from "./mosaic.js";
import { createProbe } from "./probe.js";
import { connectSources } from "./sources.js";

export async function startNetwork() {
  const network = await ask("network");
  let [offered, asked, shown] = [null, null, null]; // sources of pictures
  let passes = null;

  const actions = { pickMap, pickTarget };
  const [forward, backward] = ["forward", "backward"].map((id) => createBand(id, network, actions));
  const [inside, kernels] = [createInside(network), createKernels(network, actions)];
  const probe = createProbe($("#network-view"));
  const update = updater($("#network-view"), request, show, refuse);

  async function request() {
    const [source, target] = [offered ?? shown, $("#target").value];
    offered = null; // if it is refused, a change of target brings the one before back
    asked = source;
    const answer = await source.passes(target ? { target } : {});
    shown = source;
    return answer;
  }

  function show(answer, isLast) {
    passes = answer;
    $("#network-view").classList.remove("refused");
    for (const panel of [forward, backward, inside]) panel.show(passes);
    if (isLast) kernels.show(passes); // most of the numbers, and far from the pad: they can wait
    showReading(network, shown, passes);
    showFaults(network, passes);
    probe.show();
  }

  function refuse() {
    $("#network-view").classList.add("refused");
    write($("#answer"), "–");
    write($("#verdict"), "Not read");
    write($("#origin"), asked?.origin ?? "");
  }

  function pickMap(depth, map) {
    const layer = network.layers[depth];
    const [before, maps] = [network.layers[layer.sources[0]], layer.reads[map]];
    const all = maps.length === layer.given[0];
    const some = `${before.name} map${maps.length > 1 ? "s" : ""} ${listed(maps)}`;
    const read = all ? `all of ${before.name}` : some;
    const what = layer.sources[0] === 0 ? "the input" : read;
    $("#reads").textContent = `${layer.name} map ${map} reads ${what}. Pick another.`;
    for (const panel of [forward, backward, inside, kernels]) panel.pick({ depth, map }, passes);
    probe.show();
  }

  function pickTarget(target) {
    $("#target").value = target;
    backward.flow();
    update();
  }

  introduce(network);
  scrollTogether();
  $("#target").onchange = ({ target }) => pickTarget(target.value);
  const convolutions = network.layers.filter((layer) => layer.w);
  if (convolutions.length) pickMap(network.layers.indexOf(convolutions[1] ?? convolutions[0]), 0);
  else $("#inside").hidden = $("#kernels").hidden = true;
  connectSources(network, (source) => {
    offered = source;
    if (source.isLabelled) $("#target").value = "";
    update();
  });
}

function listed(maps) {
  const isRun = maps.length > 6 && maps.at(-1) - maps[0] === maps.length - 1;
  return isRun ? `${maps[0]} to ${maps.at(-1)}` : maps.join(", ");
}

function introduce({ name, run, note, parameters, classes }) {
  document.title = `${name} · lenet explore`;
  $("#title").textContent = name;
  $("#about").textContent = `${run} · ${parameters.toLocaleString("en")} parameters`;
  $("#note").textContent = note;
  $("#target").append(new Option("", ""), ...classes.map((text, i) => new Option(text, i)));
  const sweep = { values: range(65).map((i) => i - 32) };
  for (const [pass, scaleOf] of [
    ["forward", valueScale],
    ["backward", gradientScale],
  ]) {
    const { canvas, paint } = createTile([1, sweep.values.length]);
    paint(sweep, scaleOf(sweep), 0);
    $(`#${pass} .legend span`).replaceWith(canvas);
  }
}

function showReading({ classes, loss, constants }, { origin }, passes) {
  const [answer, verdict] = readingOf(classes, passes);
  write($("#answer"), answer);
  $("#answer").classList.toggle("long", answer.length > 2);
  write($("#verdict"), verdict);
  write($("#origin"), origin);
  write($("#target option"), passes.label === null ? "the answer" : "the label");
  const value = `${loss} for ${classes[passes.target]}: ${number(passes.loss.values[0])}`;
  write($("#loss"), constants ? `${value} (${constants})` : value);
}

/** A test sample is right or wrong, as in the error rate. Other pictures may be rejected. */
function readingOf(classes, { blank, label, doubt, ranking }) {
  const [best, second] = ranking.map((i) => classes[i]);
  if (label === ranking[0]) return [best, "✓ Right"];
  if (label !== null) return [best, `✗ Labelled ${classes[label]}`];
  if (blank) return ["–", "No ink"];
  if (doubt === "no character") return ["?", "No character"];
  return [best, doubt ? `Close call with ${second}` : `Second: ${second}`];
}

function showFaults({ wrong }, { error }) {
  const slopes = wrong.length ? `Wrong by finite differences: ${wrong.join("; ")}.` : "";
  write($("#fault"), `${error && `${error}.`} ${slopes}`.trim());
}
