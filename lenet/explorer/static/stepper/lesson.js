// The steps of one convolution's backward pass: what each says, and which grids it shows.
//
// `row` lists grids by their names in worked.py, with signs between them. In a step that `slides`,
// the row's second grid moves over its first, that many places at a time, to make its third.
// `makes` is the grid that the step answers for, and `towards` the gradient that it leads to.

export const CAPTIONS = {
  paddedX: "pad(x, p)",
  w: "w",
  z: "z",
  δ: "δ",
  unskipped: "δ′",
  padded: "pad(δ′, s − 1)",
  rotated: "rot180(w)",
  full: "gradient at pad(x, p)",
  dx: "dx",
  dw: "dw",
  db: "db",
  dwOver: "pad(x, p)",
  dwKernel: "δ′",
};

export const TRAIL = "δ → unskipped → padded ⊗ rotated = full → dx".split(" ");

const count = (n, thing) => `${n} ${thing}${n === 1 ? "" : "s"}`;

export function lesson({ size, kernel, stride, padding, appended }) {
  const remainder = `(${size} + 2·${padding} − ${kernel}) mod ${stride} = ${appended}`;
  const ending = appended
    ? `Then append ${count(appended, "row")} and ${count(appended, "column")} (striped) for the
       windows after the last one taken: ${remainder}.`
    : `The last window taken was the last that fits, so nothing is appended: ${remainder}.`;
  return [
    {
      name: "Forward",
      formula: "z = pad(x, p) ⊗ w",
      text: `The kernel moves ${count(stride, "place")} at a time. Each entry of z is one window
        times the kernel, summed. The bias is 0 here.`,
      row: ["paddedX", "⊗", "w", "=", "z"],
      makes: "z",
      slides: stride,
    },
    {
      name: "δ",
      formula: "δ = ∂loss / ∂z",
      text: `The next layer hands back one number for each entry of z: how fast the loss grows with
        it. From these we want the same for x, for w and for the bias.`,
      row: ["z", "←", "δ"],
    },
    {
      name: "Un-skip",
      formula: "δ′ = unskip(δ)",
      text:
        stride === 1
          ? "A stride of 1 skips no window, so δ′ is δ. Try a stride of 2."
          : `A skipped window did nothing to the loss, so its δ is 0: put
             ${count(stride - 1, "zero")} between neighbours. ${ending}`,
      row: ["δ", "→", "unskipped"],
      makes: "unskipped",
      towards: "dx",
    },
    {
      name: "Pad",
      formula: "pad(δ′, s − 1)",
      text: `An input near the edge lies in fewer windows than one in the middle. A border of
        ${count(kernel - 1, "zero")} stands for the missing ones, so one rule serves every input.`,
      row: ["unskipped", "→", "padded"],
      makes: "padded",
      towards: "dx",
    },
    {
      name: "Rotate",
      formula: "rot180(w)",
      text: `As the window moves right and down, an input meets the kernel's entries from last to
        first. So the kernel is turned by half a turn.`,
      row: ["w", "→", "rotated"],
      makes: "rotated",
      towards: "dx",
    },
    {
      name: "Correlate",
      formula: "pad(δ′, s − 1) ⊗ rot180(w)",
      text: `Each input collects the δ of every window that it lay in, times the weight that it met
        there. The kernel now moves one place at a time, whatever the stride.`,
      row: ["padded", "⊗", "rotated", "=", "full"],
      makes: "full",
      towards: "dx",
      slides: 1,
    },
    {
      name: "dx",
      formula: "dx = crop(pad(δ′, s − 1) ⊗ rot180(w), p)",
      text: padding
        ? `The padding was no input, so its border of ${padding} is cut off. What is left goes back
           to the layer before.`
        : "There was no padding, so nothing is cut off. This goes back to the layer before.",
      row: ["padded", "⊗", "rotated", "=", "full", "→", "dx"],
      makes: "dx",
      towards: "dx",
      slides: 1,
    },
    {
      name: "dw",
      formula: "dw = pad(x, p) ⊗ δ′",
      text: `Each weight collects the δ of every window, times the input that it met there. This
        takes the padded x and the un-skipped δ, and nothing is rotated.`,
      row: ["dwOver", "⊗", "dwKernel", "=", "dw"],
      makes: "dw",
      towards: "dw",
      slides: 1,
    },
    {
      name: "db",
      formula: "db = Σ δ",
      text: "The bias is added to every entry of z, so it collects every δ, each with its sign.",
      row: ["δ", "→", "db"],
      makes: "db",
    },
  ];
}

/** What is wrong with the code, if anything: the cause first, and then what came of it. */
export function findingOf(example) {
  const { error, blamed, differences } = example;
  const steps = lesson(example).filter(({ makes }) => makes in differences);
  const causes = steps.filter(({ makes }) => blamed.includes(makes));
  const effects = steps.filter((step) => !causes.includes(step));
  return [
    ...(error ? [`The code fails: ${error}.`] : []),
    ...causes.map(({ name, makes }) => `${name} goes wrong: ${differences[makes]}.`),
    ...(effects.length ? [`So ${effects.map(({ makes }) => differences[makes]).join("; ")}.`] : []),
  ].join(" ");
}

/** Says so if the grids on show are not the code's own, or are not quite the formula's. */
export function routeOf({ towards }, { unseen, borders, padding }) {
  if (unseen.includes(towards))
    return `These stages are the rule's: the code made no such correlation for ${towards} here.`;
  const saves = towards === "dx" && borders.full !== padding;
  return saves ? "The code pads by s − 1 − p instead, which leaves nothing to crop." : "";
}
