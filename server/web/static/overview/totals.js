// Where the time went, by module, op and kernel.

import { span } from "../components/elements.js";
import { QueryCard } from "../components/query-card.js";
import { Table, bar } from "../components/table.js";
import { brief, count, duration, percent } from "../format.js";
import { h } from "../libraries.js";
import { href } from "../route.js";
import { exactly } from "../timeline/pattern.js";

/** @typedef {import("../api.js").Row} Row */
/** @typedef {import("../components/table.js").Column} Column */
/** @typedef {import("./page.js").Scope} Scope */

const MOST_ROWS = 1000;

/** @param {Row[]} rows @param {string} key @returns {Column} */
function shareColumn(rows, key) {
  const most = Math.max(...rows.map((row) => row[key]));
  return { key, title: "Share", cell: (share) => span("share", percent(share), bar(share / most)) };
}

/** @param {{rows: Row[]}} props */
function attributed({ rows }) {
  const onDevice = rows[0].device_ns > 0;
  /** @type {Column[]} */
  const columns = [
    {
      key: "name",
      title: "Name",
      kind: "name",
      cell: (name) => (name === null ? span("null", "none") : h("span", { class: "cut", title: name }, name)),
    },
    { key: onDevice ? "device_ns" : "host_ns", title: onDevice ? "Device" : "Host", cell: duration },
    shareColumn(rows, onDevice ? "device_pct" : "host_pct"),
    { key: onDevice ? "device_inclusive_ns" : "host_inclusive_ns", title: "With callees", cell: duration },
  ];
  if (onDevice) columns.push({ key: "host_ns", title: "Host", cell: duration });
  return h(Table, { columns, rows, page: 10 });
}

/** @param {Scope & {by: "module" | "op"}} props */
export function Attributed({ where, param, by }) {
  const sql = `SELECT ${by} AS name, sum(device_ns) AS device_ns, sum(host_ns) AS host_ns,
  100.0 * sum(device_ns) / nullif(sum(sum(device_ns)) OVER (), 0) AS device_pct,
  100.0 * sum(host_ns) / nullif(sum(sum(host_ns)) OVER (), 0) AS host_pct,
  sum(device_inclusive_ns) AS device_inclusive_ns, sum(host_inclusive_ns) AS host_inclusive_ns
FROM ${by}_stats WHERE ${where}
GROUP BY 1 ORDER BY 2 DESC, 3 DESC, 1 LIMIT ${MOST_ROWS}`;
  return h(QueryCard, {
    title: `Time by ${by}`,
    sql,
    params: [param],
    view: attributed,
    empty: "No time is recorded.",
  });
}

/** @param {{rows: Row[]}} props */
function kernels({ rows }) {
  /** @param {string} name @param {Row} row */
  const find = (name, { trace_id }) =>
    h("a", { class: "cut", title: name, href: href("timeline", { trace: trace_id, q: exactly(name) }) }, brief(name));
  /** @type {Column[]} */
  const columns = [
    { key: "name", title: "Kernel", kind: "name", cell: find },
    { key: "tensor_cores", title: "", cell: (uses) => uses && span("chip", "tensor cores") },
    { key: "total_ns", title: "Total", cell: duration },
    shareColumn(rows, "share_pct"),
    { key: "calls", title: "Calls", cell: count },
    { key: "avg_ns", title: "Mean", cell: duration },
    { key: "max_ns", title: "Longest", cell: duration },
  ];
  return h(Table, { columns, rows, page: 10 });
}

/** @param {Scope} props */
export function Kernels({ where, param }) {
  const sql = `SELECT name, sum(total_ns) AS total_ns, 100.0 * sum(total_ns) / nullif(sum(sum(total_ns)) OVER (), 0) AS share_pct,
  sum(count) AS calls, 1.0 * sum(total_ns) / sum(count) AS avg_ns, max(max_ns) AS max_ns,
  bool_or(tensor_cores) AS tensor_cores, min(trace_id) AS trace_id
FROM kernel_stats WHERE ${where}
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${MOST_ROWS}`;
  return h(QueryCard, { title: "Time by kernel", sql, params: [param], view: kernels, empty: null });
}
