// A table that sorts by the column that is clicked, and shows its rows a page at a time.

import { count } from "../format.js";
import { h, useMemo, useState } from "../libraries.js";
import { button, div, span } from "./elements.js";

/** @typedef {import("../api.js").Row} Row */
/** @typedef {object} Column
 * @property {string} key The field to sort by, and to show if there is no `cell`.
 * @property {string} title
 * @property {(value: any, row: Row) => import("./elements.js").Children} [cell]
 * @property {"number" | "name" | "text"} [kind] A name takes the spare width and is cut to fit. Numbers are the default. */

/** Nulls come last in both directions.
 * @param {Row[]} rows @param {string} key @param {number} sign */
function sorted(rows, key, sign) {
  return rows.toSorted(({ [key]: a }, { [key]: b }) => {
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return a < b ? -sign : a > b ? sign : 0;
  });
}

/** @param {{columns: Column[], rows: Row[], page?: number}} props */
export function Table({ columns, rows, page = 12 }) {
  const [order, setOrder] = useState(/** @type {?{key: string, sign: number}} */ (null));
  const [limit, setLimit] = useState(page);
  const all = useMemo(() => (order ? sorted(rows, order.key, order.sign) : rows), [rows, order]);

  const head = columns.map(({ key, title, kind = "number" }) => {
    const sign = order?.key === key ? order.sign : 0;
    const sort = () => setOrder({ key, sign: -sign || (kind === "number" ? -1 : 1) });
    const direction = sign === 0 ? undefined : sign > 0 ? "ascending" : "descending";
    return h("th", { class: kind, "aria-sort": direction }, title && button(title, sort));
  });
  const body = all.slice(0, limit).map((row) =>
    h(
      "tr",
      null,
      columns.map(({ key, cell, kind = "number" }) => h("td", { class: kind }, cell ? cell(row[key], row) : row[key])),
    ),
  );
  const rest = all.length - limit;
  return div(
    "table",
    h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)),
    rest > 0 &&
      button(`Show more (${count(rest)} left)`, () => setLimit(limit + Math.max(page, 50)), { class: "plain more" }),
  );
}

/** A bar for a cell.
 * @param {number} fraction From 0 to 1. @param {string} [color] A colour of css/base.css. */
export function bar(fraction, color = "accent") {
  const style = { width: `${Math.min(1, Math.max(0, fraction || 0)) * 100}%`, background: `var(--${color})` };
  return span("bar", h("i", { style }));
}
