// Short forms of the commonest elements.

import { h } from "../libraries.js";

/** @typedef {import("preact").ComponentChildren} Children */

/** @param {string} name Its class. @param {Children[]} children */
export const div = (name, ...children) => h("div", { class: name }, ...children);

/** @param {string} name Its class. @param {Children[]} children */
export const span = (name, ...children) => h("span", { class: name }, ...children);

/** @param {string} href @param {Children[]} children */
export const link = (href, ...children) => h("a", { href }, ...children);

/** @param {Children} label @param {() => void} onClick @param {import("preact").ButtonHTMLAttributes} [more] */
export const button = (label, onClick, more) => h("button", { type: "button", onClick, ...more }, label);

/** A drop-down list.
 * @param {string} label @param {string} value @param {string[][]} options Each is a value and, if it differs, a title.
 * @param {(value: string) => void} onChange */
export function select(label, value, options, onChange) {
  const items = options.map(([value, title = value]) => h("option", { value }, title));
  /** @param {{currentTarget: HTMLSelectElement}} event */
  const change = (event) => onChange(event.currentTarget.value);
  return h("label", { class: "field" }, label, h("select", { value, "aria-label": label, onChange: change }, items));
}

/** A row of buttons of which one is pressed.
 * @param {string} value @param {string[][]} options Each is a value and a title. @param {(value: string) => void} onChange */
export function choice(value, options, onChange) {
  return div(
    "choice",
    options.map(([key, title]) => button(title, () => onChange(key), { "aria-pressed": key === value })),
  );
}

/** A box for text.
 * @param {string} label @param {string} value @param {(value: string) => void} onInput
 * @param {import("preact").InputHTMLAttributes} [more] */
export function input(label, value, onInput, more) {
  /** @type {import("preact").InputHTMLAttributes} */
  const props = { value, "aria-label": label, placeholder: label, spellcheck: false, ...more };
  return h("input", { ...props, onInput: (event) => onInput(event.currentTarget.value) });
}

/** A titled box.
 * @param {string} title @param {Children} tools Shown beside the title. @param {Children[]} children */
export function card(title, tools, ...children) {
  const header = h("header", null, h("h2", null, title), tools);
  return h("section", { class: "card", "aria-label": title }, header, ...children);
}
