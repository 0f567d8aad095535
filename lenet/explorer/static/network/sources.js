// Where pictures come from: the pad, a file, or the test set.

import { ask } from "../api.js";
import { $, sentence } from "../dom.js";
import { createPad } from "./pad.js";

/** Calls `offer` with each new source: { origin, isLabelled, passes(query) }. */
export function connectSources({ uploadLimit }, offer) {
  const pad = createPad(() => choose(drawing));
  const drawing = { origin: "Your drawing", passes: (query) => ask("drawing", query, pad.ink()) };
  let newest = null;

  function choose(source) {
    newest = source;
    offer(source);
  }

  /** A picture from elsewhere goes on the pad too, unless the user has moved on meanwhile. */
  function borrow(origin, askFor, isLabelled = false) {
    const source = {
      origin,
      isLabelled,
      async passes(query) {
        const answer = await askFor(query);
        if (newest === source) pad.show(answer.picture);
        return answer;
      },
    };
    choose(source);
  }

  function upload(file, isFolder = false) {
    let bytes = null; // read once: the file may have moved by the next change of target
    borrow(file.name, async (query) => {
      try {
        if (isFolder) throw new Error("it is a folder; drop one picture from it");
        if (file.size > uploadLimit)
          throw new Error(`it is larger than ${uploadLimit / 1e6} MB; choose a smaller one`);
        if (!bytes) $("#progress").textContent = `Reading ${file.name}…`;
        bytes ??= await file.arrayBuffer().catch(() => {
          throw new Error("it cannot be read; check that it is a file, and still there");
        });
        return await ask("picture", query, bytes);
      } catch ({ message }) {
        throw new Error(`“${file.name}”: ${message.replace(/^the picture\b/, "it")}`);
      } finally {
        $("#progress").textContent = "";
      }
    });
  }

  function sample(index) {
    $("#index").value = index;
    borrow(`Test sample ${index}`, (query) => ask("sample", { ...query, index }), true);
  }

  $("#clear").onclick = () => {
    pad.clear();
    choose(drawing);
  };
  $("#upload").onclick = () => $("#file").click();
  $("#file").onchange = ({ target }) => {
    if (target.files.length) upload(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    const { files, items } = event.dataTransfer;
    const isFolder = [...items]
      .find(({ kind }) => kind === "file")
      ?.webkitGetAsEntry()?.isDirectory;
    if (files.length) upload(files[0], isFolder);
  });

  offer(drawing);
  ask("test-set").then(
    (testSet) => {
      browse(testSet, sample);
      if (newest === null) sample(0);
    },
    (error) => {
      $("#tally").textContent = `${sentence(error.message)} To browse it, restart with --data.`;
    },
  );
}

function browse({ size, mistakes }, show) {
  const [index, mistakesOnly] = [$("#index"), $("#mistakes-only")];
  $("#test-set").disabled = false;
  mistakesOnly.disabled = mistakes.length === 0;
  index.max = size - 1;
  const share = ((100 * mistakes.length) / size).toFixed(2);
  const [wrong, all] = [mistakes.length, size].map((count) => count.toLocaleString("en"));
  $("#tally").textContent = `Wrong on ${wrong} of ${all} samples: ${share}%`;

  const here = () => (index.validity.valid ? index.valueAsNumber : 0);
  const mistakeFrom = (first) => mistakes.find((i) => i >= first) ?? mistakes[0];
  const mistakeBefore = (last) => mistakes.findLast((i) => i < last) ?? mistakes.at(-1);
  $("#next").onclick = () =>
    show(mistakesOnly.checked ? mistakeFrom(here() + 1) : (here() + 1) % size);
  $("#previous").onclick = () =>
    show(mistakesOnly.checked ? mistakeBefore(here()) : (here() + size - 1) % size);
  mistakesOnly.onchange = () => mistakesOnly.checked && show(mistakeFrom(here()));
  index.onchange = () => index.reportValidity() && show(here());
}
