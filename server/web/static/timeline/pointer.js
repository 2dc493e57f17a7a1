// The mouse on the tracks: hovering, clicking, dragging, measuring and the wheel.

import { tooltip } from "../components/tooltip.js";
import { brief, count, duration } from "../format.js";
import { h, useRef, useState } from "../libraries.js";
import { useMotionKeys } from "./keys.js";
import { hit } from "./scene.js";
import { pan, timeAt, xOf, zoom } from "./view.js";

/** @typedef {import("./view.js").View} View */
/** @typedef {import("preact").TargetedPointerEvent<HTMLDivElement>} Pointer */
/** @typedef {{x: number, y: number, clientX: number, clientY: number}} Point */
/** @typedef {object} Actions
 * @property {(change: (view: View) => View) => void} move
 * @property {(top: number) => void} scrollTo
 * @property {(target: ?{trace_id: string, id: number}) => void} select */

/** How far a press may wander and still be a click. */
const CLICK_PX = 4;

/** @param {import("preact").TargetedMouseEvent<HTMLDivElement>} event @returns {Point} */
function pointOf({ currentTarget, clientX, clientY }) {
  const { left, top } = currentTarget.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top, clientX, clientY };
}

/** @param {Point} point @param {NonNullable<ReturnType<typeof hit>>} found */
function describe(point, { line, sample, span, name }) {
  if (sample) {
    const [, min, max, last] = sample;
    return tooltip(
      point,
      count(last),
      min === max ? line.title : `${line.title} · from ${count(min)} to ${count(max)} here`,
    );
  }
  const [, , dur, , events, , kind] = span;
  if (events === 1) return tooltip(point, brief(name), `${kind} · ${duration(dur)}`);
  return tooltip(point, `${count(events)} events, such as ${brief(name)}`, `${duration(dur)} · click to zoom in`);
}

/** Gives the handlers for the tracks and for the ruler, and the marks to show over the tracks.
 * @param {import("./scene.js").Scene} scene @param {Actions} actions */
export function usePointer(scene, { move, scrollTo, select }) {
  const { view, width } = scene;
  const [hover, setHover] = useState(/** @type {?Point} */ (null));
  const [range, setRange] = useState(/** @type {?View} */ (null));
  const press = useRef(
    /** @type {?{at: Point, view: View, scroll: number, measures: boolean, dragged: boolean}} */ (null),
  );
  const anchor = useRef(0.5);
  useMotionKeys(move, anchor);

  /** @param {Point} point */
  const click = ({ x, y }) => {
    const { line, span } = hit(scene, x, y) ?? {};
    if (!line || !span) select(null);
    else if (span[4] > 1) move((view) => zoom(view, 0.2, x / width));
    else select({ trace_id: line.source.trace.trace_id, id: span[3] });
  };
  /** @param {Point} a @param {Point} b */
  const between = (a, b) => ({
    start: timeAt(view, width, Math.min(a.x, b.x)),
    end: timeAt(view, width, Math.max(a.x, b.x)),
  });

  /** @param {boolean} onRuler @returns {import("preact").HTMLAttributes<HTMLDivElement>} */
  const handlers = (onRuler) => ({
    onPointerDown(event) {
      if (event.button !== 0) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      press.current = {
        at: pointOf(event),
        view,
        scroll: scene.scroll,
        measures: onRuler || event.shiftKey,
        dragged: false,
      };
    },
    onPointerMove(event) {
      const point = pointOf(event);
      const from = press.current;
      anchor.current = point.x / width;
      if (from) from.dragged ||= Math.hypot(point.x - from.at.x, point.y - from.at.y) > CLICK_PX;
      setHover(onRuler || from?.dragged ? null : point);
      if (!from?.dragged) return;
      if (from.measures) return setRange(between(from.at, point));
      move(() => pan(from.view, (from.at.x - point.x) / width));
      scrollTo(from.scroll + from.at.y - point.y);
    },
    onPointerUp(event) {
      const from = press.current;
      press.current = null;
      if (!from || (from.dragged && !onRuler)) return;
      setRange(null);
      if (from.dragged) move(() => between(from.at, pointOf(event)));
      else if (!onRuler) click(from.at);
    },
    onPointerCancel: () => (press.current = null),
    onPointerLeave() {
      anchor.current = 0.5;
      setHover(null);
    },
    onDblClick(event) {
      const { x, y } = pointOf(event);
      const { line, span } = (!onRuler && hit(scene, x, y)) || {};
      if (!line || span?.[4] !== 1) return;
      const start = span[1] + line.source.offset;
      move(() => zoom({ start, end: start + span[2] }, 1.5, 0.5));
    },
    onWheel(event) {
      const [dx, dy] = [event.deltaX, event.deltaY].map((delta) => (event.deltaMode ? delta * 16 : delta));
      const at = pointOf(event).x / width;
      // A pinch on a touchpad arrives as a wheel with Ctrl, in small steps.
      if (onRuler || event.ctrlKey || event.metaKey)
        move((view) => zoom(view, 1.01 ** Math.max(-40, Math.min(40, dy)), at));
      else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) move((view) => pan(view, (dx || dy) / width));
      else return;
      event.preventDefault();
    },
  });

  const found = hover && hit(scene, hover.x, hover.y);
  const [left, right] = [range?.start ?? 0, range?.end ?? 0].map((time) =>
    Math.min(width + 1, Math.max(-1, xOf(view, width, time))),
  );
  const style = { left: `${left}px`, width: `${right - left}px` };
  const marks = [
    range && right > left && h("div", { class: "range", style }, h("span", null, duration(range.end - range.start))),
    found && describe(hover, found),
  ];
  return { onTracks: handlers(false), onRuler: handlers(true), marks, overSpan: Boolean(found?.span) };
}
