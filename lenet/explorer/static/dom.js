// Building the page. Strings only ever become text, so no class or file name is read as markup.

export const $ = (selector) => document.querySelector(selector);

/** element("p.quiet", { title: "…" }, "text", child). Names that begin with -- go to the style. */
export function element(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) made.style.setProperty(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

/** Sets the text if it differs: the same text again would cost a layout, and be read out again. */
export function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export const range = (length) => Array.from({ length }, (_, i) => i);

/** Three significant digits, with a real minus sign. */
export function number(value) {
  const size = Math.abs(value);
  if (Number.isNaN(value)) return "none";
  if (size === 0) return "0";
  if (size >= 100) return signed(value.toFixed(0));
  return signed(size < 0.01 ? value.toExponential(1) : value.toPrecision(3));
}

export const signed = (value) => String(value).replaceAll("-", "−");

const upper = (letter) => letter.toUpperCase();

/** A path, a file's name or a δ at the start stays as it is. */
export const sentence = (text) => `${text.replace(/^[a-z](?=[a-z]* )/, upper)}.`;

export const moves = () => !matchMedia("(prefers-reduced-motion: reduce)").matches;

export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

/** The width in rem of `text` on one line, in the font that the page gives to this tag. */
export function widthOf(text, tag) {
  const ruler = element(`${tag}.ruler`, {}, text);
  document.body.append(ruler);
  const pixels = Math.ceil(ruler.getBoundingClientRect().width);
  ruler.remove();
  return pixels / parseFloat(getComputedStyle(document.documentElement).fontSize);
}
