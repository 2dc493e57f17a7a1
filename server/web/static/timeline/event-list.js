// An event as an entry of a list in the side panel.

import { button, span } from "../components/elements.js";
import { brief, duration } from "../format.js";
import { h } from "../libraries.js";
import { spanColor } from "../theme.js";

/** @param {{name: string, kind: string}} event */
export const swatch = ({ name, kind }) =>
  h("i", { class: "swatch", style: { background: `var(--${spanColor(name, kind)})` } });

/** @param {import("./scene.js").Placed} event @param {() => void} onClick @param {string} [note] @param {boolean} [current] */
export function eventEntry(event, onClick, note = event.kind, current = false) {
  const content = [
    swatch(event),
    span("cut grow", brief(event.name)),
    span("muted", note),
    span("time", duration(event.dur_ns)),
  ];
  return button(content, onClick, { class: "entry", title: event.name, "aria-current": current });
}
