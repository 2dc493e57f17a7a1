// The rows of `diff`, as headline numbers and as a table.

import { div, span } from "../components/elements.js";
import { figure } from "../components/figure.js";
import { Table, bar } from "../components/table.js";
import { brief, compact, duration, percent } from "../format.js";
import { h } from "../libraries.js";

/** @typedef {import("../api.js").Row} Row */

/** The colour of each change but `same`. @type {Record<string, string | undefined>} */
const TONES = { slower: "bad", appeared: "bad", faster: "good", vanished: "good" };

/** @param {?number} value @param {(value: ?number) => string} format */
const signed = (value, format) => (value ? `${value > 0 ? "+" : "−"}${format(Math.abs(value))}` : format(value));

/** @param {Row} row @param {string} text */
const toned = ({ change }, text) => span(TONES[change] ?? "muted", text);

/** @param {Row[]} rows */
export function totals(rows) {
  const figures = rows
    .toSorted((a, b) => a.name.localeCompare(b.name))
    .map((row) =>
      figure(
        row.name === "step time" ? "Step time" : "Work in a step",
        `${duration(row.a_ns)} → ${duration(row.b_ns)}`,
        toned(row, `${signed(row.delta_pct, percent)} · ${row.change === "same" ? "within the noise" : row.change}`),
      ),
    );
  return div("figures", figures);
}

/** @param {{rows: Row[]}} props */
export function Changes({ rows }) {
  const most = Math.max(...rows.map((row) => Math.abs(row.delta_ns)));
  /** @param {number} delta @param {Row} row */
  const swing = (delta, { change }) =>
    span(
      "swing",
      [-delta, delta].map((part) => bar(part / most, TONES[change] ?? "idle")),
    );
  /** @param {"a" | "b"} side @returns {import("../components/table.js").Column} */
  const time = (side) => ({
    key: `${side}_ns`,
    title: side === "a" ? "Before" : "After",
    cell: (ns, { [`${side}_spread_ns`]: spread }) => [
      duration(ns),
      span("muted spread", spread > 0 && `± ${duration(spread)}`),
    ],
  });
  /** @type {import("../components/table.js").Column[]} */
  const columns = [
    {
      key: "name",
      title: "Name",
      kind: "name",
      cell: (name) => (name === null ? span("null", "none") : h("span", { class: "cut", title: name }, brief(name))),
    },
    { key: "change", title: "Change", kind: "text", cell: (change, row) => toned(row, change) },
    time("a"),
    time("b"),
    { key: "delta_ns", title: "Difference", cell: (ns, row) => toned(row, signed(ns, duration)) },
    { key: "delta_ns", title: "", cell: swing },
    { key: "delta_pct", title: "%", cell: (share, row) => toned(row, signed(share, percent)) },
    {
      key: "b_count",
      title: "Calls",
      cell: (b, { a_count: a }) => (a === b ? compact(a) : `${compact(a)} → ${compact(b)}`),
    },
  ];
  return h(Table, { columns, rows, page: 25 });
}
