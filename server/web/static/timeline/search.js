// The events whose names match the search text.

import { query } from "../api.js";
import { filterOf } from "../catalog.js";
import { button, choice, div, span } from "../components/elements.js";
import { loaded } from "../components/status.js";
import { count, counted, duration } from "../format.js";
import { useLoad } from "../hooks.js";
import { h, useLayoutEffect, useRef, useState } from "../libraries.js";
import { eventEntry } from "./event-list.js";
import { condition } from "./pattern.js";
import { PLACED } from "./selection.js";

/** @typedef {import("./scene.js").Placed} Placed */

const PAGE = 100;

/** @param {object} props
 * @param {import("../catalog.js").Trace[]} props.traces
 * @param {string} props.text
 * @param {number} props.steps Rises by one to go to the next match, and falls by one to go to the one before.
 * @param {(event: Placed) => void} props.onGo */
export function Matches({ traces, text, steps, onGo }) {
  const [order, setOrder] = useState("time");
  const [index, setIndex] = useState(0);
  const list = useRef(/** @type {?HTMLDivElement} */ (null));
  const page = Math.floor(index / PAGE);

  const [filter, param] = filterOf(traces);
  const [named, name] = condition(text);
  const from = `FROM events WHERE ${filter} AND start_ps IS NOT NULL AND ${named}`;
  const totals = useLoad(
    (signal) => query(`SELECT count(*) AS events, sum(dur_ns) AS ns ${from}`, [param, name], signal),
    [],
  );
  const sorted = `ORDER BY ${order === "time" ? "start_ns" : "dur_ns DESC"}, trace_id, id LIMIT ${PAGE} OFFSET ${page * PAGE}`;
  const matches = useLoad((signal) => query(`SELECT ${PLACED} ${from} ${sorted}`, [param, name], signal), [sorted]);
  const total = totals.value?.[0].events ?? 0;

  /** @param {number} by */
  const step = (by) => total > 0 && setIndex((index) => (((index + by) % total) + total) % total);
  const taken = useRef(steps);
  useLayoutEffect(() => {
    step(steps - taken.current);
    taken.current = steps;
  }, [steps]);

  const current = matches.value?.[index % PAGE];
  useLayoutEffect(() => {
    if (current) onGo(current);
    list.current?.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }, [current]);

  /** @param {Placed} event @param {number} i */
  const entry = (event, i) =>
    eventEntry(
      event,
      () => (event === current ? onGo(event) : setIndex(page * PAGE + i)),
      event.kind,
      event === current,
    );
  return h(
    "section",
    { class: "matches", "aria-label": "Matches" },
    loaded(totals, ([{ ns }]) =>
      total === 0
        ? div("note", "No event has that in its name.")
        : [
            div(
              "row",
              span("grow", `${count(index + 1)} of ${counted(total, "event")}`, span("muted", ` · ${duration(ns)}`)),
              choice(
                order,
                [
                  ["time", "First"],
                  ["duration", "Longest"],
                ],
                (next) => {
                  setOrder(next);
                  setIndex(0);
                },
              ),
              button("↑", () => step(-1), { "aria-label": "Previous match", title: "Shift+Enter" }),
              button("↓", () => step(1), { "aria-label": "Next match", title: "Enter" }),
            ),
            h(
              "div",
              { class: "scroll", ref: list },
              loaded(matches, (events) => events.map(entry)),
            ),
          ],
    ),
  );
}
