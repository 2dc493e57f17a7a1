// The names of the rows, with their buttons to fold and to pin.

import { button, span } from "../components/elements.js";
import { counted, traceTitle } from "../format.js";
import { h } from "../libraries.js";

/** Pinned lines may take this much of the screen, so that there is always room to scroll in. */
const MOST_PINNED = 0.6;
const LABEL_PX = 23;

/** @param {import("./scene.js").Scene} scene @param {(key: string) => void} onFold @param {(key: string) => void} onPin */
export function labels({ rows, pinnedHeight, height: screen }, onFold, onPin) {
  /** @param {import("./layout.js").Row} row */
  const label = ({ key, kind, title, top, height, folded, pinned, line }) => {
    const whole = line
      ? [traceTitle(line.source.trace), line.plane.title, title, counted(line.events, "event")].join("\n")
      : title;
    const name =
      folded === null
        ? h("div", { class: "name", title: whole }, span("cut", title))
        : button(span("cut", title), () => onFold(key), { class: "name", title: whole, "aria-expanded": !folded });
    const pin =
      line &&
      (pinned || pinnedHeight + height < screen * MOST_PINNED) &&
      button(pinned ? "Unpin" : "Pin", () => onPin(key), {
        class: "plain pin",
        "aria-label": `${pinned ? "Unpin" : "Pin"} ${title}`,
      });
    // The name of a tall line stays in sight while any of the line does.
    const lowered = pinned ? 0 : Math.max(0, Math.min(pinnedHeight - top, height - LABEL_PX));
    return h(
      "div",
      { key, class: `track ${kind}-track`, style: { top: `${top}px`, height: `${height}px` } },
      h("div", { class: "label", style: { top: `${lowered}px` } }, name, pin),
    );
  };
  return [
    pinnedHeight > 0 &&
      h(
        "div",
        { class: "labels pinned", style: { height: `${pinnedHeight}px` } },
        rows.filter((row) => row.pinned).map(label),
      ),
    h(
      "div",
      { class: "labels", style: { clipPath: `inset(${pinnedHeight}px 0 0)` } },
      rows.filter((row) => !row.pinned).map(label),
    ),
  ];
}
