// The timeline's state: what is in view, what is selected and what is searched for.

import { button, div, input, span } from "../components/elements.js";
import { loaded } from "../components/status.js";
import { duration } from "../format.js";
import { useLoad } from "../hooks.js";
import { h, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../libraries.js";
import { record } from "../route.js";
import { Details } from "./details.js";
import { isTaken } from "./keys.js";
import { Matches } from "./search.js";
import { loadSelection } from "./selection.js";
import { Tracks } from "./tracks.js";
import { around, clamp, whole, zoom } from "./view.js";

/** @typedef {import("./scene.js").Placed} Placed */
/** @typedef {import("./view.js").View} View */

const HINTS = [
  ["W S", "zoom"],
  ["A D", "pan"],
  ["F", "zoom to the selection"],
  ["0", "show all"],
  ["/", "search"],
  ["Ctrl+wheel", "zoom"],
  ["Shift+drag", "measure"],
];

/** Browsers limit how often the URL may change, so it waits for the view to rest. */
const URL_DELAY_MS = 120;

/** @param {URLSearchParams} params @param {string} firstTrace */
function readUrl(params, firstTrace) {
  const [start, end] = ["start", "end"].map((name) => Number(params.get(name) ?? NaN));
  const [, trace_id = firstTrace, id] = /^(?:(\w+):)?(\d{1,15})$/.exec(params.get("event") ?? "") ?? [];
  return {
    view: Number.isFinite(end - start) && start < end ? { start, end } : null,
    target: id ? { trace_id, id: Number(id) } : null,
  };
}

/** @param {object} props
 * @param {import("./model.js").Model} props.model
 * @param {URLSearchParams} props.params
 * @param {import("../route.js").Params} props.subject The parameters that name the traces and their clock.
 * @param {import("../components/elements.js").Children} props.pickers */
export function Explorer({ model, params, subject, pickers }) {
  const traces = model.sources.map((source) => source.trace);
  const shared = useMemo(() => readUrl(params, traces[0].trace_id), []);
  const [view, setView] = useState(clamp(shared.view ?? whole(model.end), model.end));
  const [target, setTarget] = useState(shared.target);
  const [reveal, setReveal] = useState(/** @type {?{event: Placed}} */ (null));
  const [text, setText] = useState(params.get("q") ?? "");
  const [search, setSearch] = useState({ text, steps: 0 });
  const selected = useLoad(async (signal) => target && loadSelection(target.trace_id, target.id, signal), [target]);
  const selection = selected.value;
  const move = useMemo(
    () => (/** @type {(view: View) => View} */ change) => setView((view) => clamp(change(view), model.end)),
    [],
  );

  /** @param {Placed} event */
  const stretch = ({ trace_id, start, dur_ns }) => {
    const source = model.sources.find(({ trace }) => trace.trace_id === trace_id);
    return source && start !== null ? { start: source.offset + start, end: source.offset + start + dur_ns } : null;
  };
  /** @param {Placed} event */
  const zoomTo = (event) => {
    const it = stretch(event);
    if (it) move(() => around(it.start, it.end));
    setReveal({ event });
  };
  /** Selects an event, and moves the view only if the event cannot be made out in it.
   * @param {Placed} event */
  const goTo = (event) => {
    const it = stretch(event);
    const clear = (/** @type {View} */ { start, end }) =>
      !it || (it.start >= start && it.end <= end && it.end - it.start > (end - start) / 150);
    if (it) move((view) => (clear(view) ? view : around(it.start, it.end, 2)));
    setTarget({ trace_id: event.trace_id, id: event.id });
    setReveal({ event });
  };

  useLayoutEffect(() => {
    if (!selection || target !== shared.target) return;
    if (shared.view) setReveal({ event: selection.event });
    else zoomTo(selection.event);
  }, [selection]);

  // A search that comes with the URL must not take the view from what the URL also says.
  const holdsStill = useRef(search.text !== "" && Boolean(shared.view || shared.target));
  /** @param {Placed} event */
  const goToMatch = (event) => (holdsStill.current ? (holdsStill.current = false) : goTo(event));

  useEffect(() => {
    const event = target && (traces.length > 1 ? `${target.trace_id}:${target.id}` : target.id);
    const state = { ...subject, start: Math.round(view.start), end: Math.round(view.end), event, q: search.text };
    const timer = setTimeout(() => record("timeline", state), URL_DELAY_MS);
    return () => clearTimeout(timer);
  }, [view, target, search.text]);

  const close = () => {
    setTarget(null);
    setText("");
    setSearch({ text: "", steps: 0 });
  };
  useLayoutEffect(() => {
    /** @param {KeyboardEvent} event */
    const press = (event) => {
      if (isTaken(event)) return;
      if (event.key === "f" && selection) zoomTo(selection.event);
      else if (event.key === "0") move(() => whole(model.end));
      else if (event.key === "/") document.getElementById("search")?.focus();
      else if (event.key === "Escape") close();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [selection]);

  /** @param {import("preact").TargetedKeyboardEvent<HTMLInputElement>} event */
  const onKeyDown = ({ key, shiftKey, currentTarget }) => {
    if (key === "Escape") currentTarget.blur();
    if (key !== "Enter") return;
    holdsStill.current = false;
    setSearch({ text, steps: text === search.text ? search.steps + (shiftKey ? -1 : 1) : 0 });
  };
  const toolbar = div(
    "toolbar",
    pickers,
    span("grow"),
    input("Search events", text, setText, { id: "search", onKeyDown }),
    span("muted extent", duration(view.end - view.start)),
    div(
      "choice",
      button("−", () => move((view) => zoom(view, 2, 0.5)), { "aria-label": "Zoom out" }),
      button("+", () => move((view) => zoom(view, 0.5, 0.5)), { "aria-label": "Zoom in" }),
      button("Show all", () => move(() => whole(model.end))),
    ),
  );
  // Kept from one frame to the next, so that a pan does not render the panel again.
  const panel = useMemo(
    () =>
      (target || search.text) &&
      h(
        "aside",
        { class: "panel" },
        div(
          "row panel-title",
          h("h3", { class: "grow" }, search.text ? "Search" : "Event"),
          button("Close", close, { class: "plain", title: "Esc" }),
        ),
        search.text && h(Matches, { key: search.text, traces, ...search, onGo: goToMatch }),
        div(
          "scroll",
          loaded(selected, (it) => it && h(Details, { selection: it, onGo: goTo, onZoom: () => zoomTo(it.event) })),
        ),
      ),
    [target, search, selection, selected.error],
  );
  return div(
    "timeline",
    toolbar,
    div("body", h(Tracks, { model, view, search: text, selection, reveal, move, select: setTarget }), panel),
    h(
      "footer",
      null,
      HINTS.map(([keys, action]) => span("", h("kbd", null, keys), action)),
    ),
  );
}
