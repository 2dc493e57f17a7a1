// The ruler, the rows' names and the canvas. Only what is on screen is fetched, drawn or put in the document.

import { button, div } from "../components/elements.js";
import { Failure } from "../components/status.js";
import { useSize } from "../hooks.js";
import { h, useLayoutEffect, useMemo, useRef, useState } from "../libraries.js";
import { useDark } from "../theme.js";
import { labels } from "./labels.js";
import { foldedAtFirst, layOut, scrolled } from "./layout.js";
import { lineKey } from "./model.js";
import { overlay } from "./overlay.js";
import { paint } from "./paint.js";
import { usePointer } from "./pointer.js";
import { ruler } from "./ruler.js";
import { locate } from "./scene.js";
import { Tiles } from "./tiles.js";
import { xOf } from "./view.js";

/** @typedef {import("./view.js").View} View */

/** The width of the column of names, as in css/timeline.css. */
const NAMES_PX = 200;

/** @param {Set<string>} keys @param {string} key */
const toggled = (keys, key) => new Set(keys.has(key) ? [...keys].filter((it) => it !== key) : [...keys, key]);

/** @param {object} props
 * @param {import("./model.js").Model} props.model
 * @param {View} props.view
 * @param {string} props.search
 * @param {?import("./selection.js").Selection} [props.selection]
 * @param {?{event: import("./scene.js").Placed}} props.reveal Each new one unfolds and scrolls to its event.
 * @param {(change: (view: View) => View) => void} props.move
 * @param {import("./pointer.js").Actions["select"]} props.select */
export function Tracks({ model, view, search, selection, reveal, move, select }) {
  const scroller = useRef(/** @type {?HTMLDivElement} */ (null));
  const canvas = useRef(/** @type {?HTMLCanvasElement} */ (null));
  const [, refresh] = useState({});
  const [scroll, setScroll] = useState(0);
  const [folded, setFolded] = useState(() => foldedAtFirst(model));
  const [pinned, setPinned] = useState(/** @type {Set<string>} */ (new Set()));
  const tiles = useMemo(() => new Tiles(() => refresh({})), []);
  useLayoutEffect(() => () => tiles.close(), []);

  const size = useSize(scroller);
  const [width, height] = [Math.max(0, size.width - NAMES_PX), size.height];
  const layout = useMemo(() => layOut(model, tiles.shapes, folded, pinned), [folded, pinned, tiles.version]);
  const { byKey, pinnedHeight } = layout;
  const rows = layout.rows
    .filter((row) => row.pinned || (row.top < scroll + height && row.top + row.height > scroll + pinnedHeight))
    .map((row) => scrolled(row, scroll));
  /** @type {import("./scene.js").Scene} */
  const scene = { model, view, width, height, scroll, rows, byKey, pinnedHeight, tiles: tiles.tiles };

  /** @param {number} top */
  const scrollTo = (top) => {
    scroller.current?.scrollTo({ top });
    setScroll(scroller.current?.scrollTop ?? 0);
  };
  /** @param {string} key */
  const fold = (key) => setFolded(toggled(folded, key));

  // An event's lane is known only once its line is fetched, and lines above it grow as they are, so revealing goes on
  // until nothing is missing.
  const [revealed, setRevealed] = useState(/** @type {typeof reveal} */ (null));
  const sought = reveal && reveal !== revealed && model.lines.get(lineKey(reveal.event.trace_id, reveal.event.line_id));
  const lines = new Set([...(sought ? [sought] : []), ...rows.flatMap((row) => row.line ?? [])]);
  const missing = width > 0 ? tiles.missing([...lines], view, width) : [];
  useLayoutEffect(() => {
    tiles.fetch(missing, view, width);
    if (!sought || width === 0) return;
    const hiding = [sought.key, sought.plane.key, reveal.event.trace_id].find((key) => folded.has(key));
    if (hiding) return fold(hiding);
    if (missing.length > 0) return;
    const box = locate(scene, reveal.event);
    if (box?.hidden) scrollTo(scroll + box.top - height * 0.7);
    if (scroller.current?.scrollTop === scroll) setRevealed(reveal);
  });

  const { base, ticks } = ruler(view, width);
  const dark = useDark();
  useLayoutEffect(() => {
    if (canvas.current && width > 0) paint(canvas.current, scene, ticks, search);
  }, [view, width, height, scroll, layout, search, dark]);

  const { onTracks, onRuler, marks, overSpan } = usePointer(scene, { move, scrollTo, select });
  const times = ticks.map(({ time, label }) =>
    h("span", { style: { left: `${Math.round(xOf(view, width, time))}px` } }, label),
  );
  const stage = h(
    "div",
    { class: "stage", style: { height: `${height}px` } },
    h(
      "div",
      { class: overSpan ? "canvas over-span" : "canvas", ...onTracks },
      h("canvas", { ref: canvas }),
      overlay(scene, selection),
      marks,
    ),
    labels(scene, fold, (key) => setPinned(toggled(pinned, key))),
  );
  return h(
    "div",
    { class: "tracks", "aria-busy": !tiles.error && (width === 0 || missing.length > 0 || Boolean(sought)) },
    div("ruler", div("base", base), h("div", { class: "ticks", title: "Drag to zoom to a range", ...onRuler }, times)),
    h(
      "div",
      { class: "scroller", ref: scroller, onScroll: () => setScroll(scroller.current?.scrollTop ?? 0) },
      h("div", { style: { height: `${layout.height}px`, minHeight: "100%" } }, stage),
    ),
    tiles.error &&
      div(
        "row trouble",
        h(Failure, { error: tiles.error }),
        button("Try again", () => tiles.retry()),
      ),
  );
}
