// A headline number.

import { div } from "./elements.js";

/** @param {string} label @param {import("./elements.js").Children} value @param {import("./elements.js").Children} [note] */
export const figure = (label, value, note) =>
  div("figure", div("muted", label), div("value", value), div("muted", note));
