// What the report points out, each with a link to its evidence.

import { link, span } from "../components/elements.js";
import { QueryCard } from "../components/query-card.js";
import { Table } from "../components/table.js";
import { duration, percent } from "../format.js";
import { h } from "../libraries.js";
import { href } from "../route.js";
import { originColumn } from "./cells.js";

/** By priority, from 1. */
const SEVERITIES = [
  ["fault", "Fault"],
  ["warning", "Outlier"],
  ["cost", "Cost"],
  ["", "Note"],
];

/** @param {{rows: import("../api.js").Row[]}} props */
function view({ rows }) {
  /** @type {import("../components/table.js").Column[]} */
  const columns = [
    {
      key: "priority",
      title: "Kind",
      kind: "text",
      cell: (priority) => span(`chip ${SEVERITIES[priority - 1][0]}`, SEVERITIES[priority - 1][1]),
    },
    ...originColumn(rows),
    { key: "message", title: "Finding", kind: "name", cell: (message) => span("prose", message) },
    { key: "cost_ns", title: "Cost", cell: duration },
    { key: "cost_pct", title: "Of the trace", cell: percent },
    { key: "sql", title: "", cell: (q) => link(href("sql", { q }), "Evidence") },
  ];
  return h(Table, { columns, rows, page: 6 });
}

/** @param {import("./page.js").Scope} props */
export function Findings({ where, param }) {
  const sql = `SELECT trace_id, host, rank, priority, message, cost_ns, cost_pct, sql
FROM findings WHERE ${where}
ORDER BY priority, cost_ns DESC NULLS LAST, rank, code`;
  return h(QueryCard, { title: "Findings", sql, params: [param], view, empty: "Nothing stands out." });
}
