// What there is to ask: the tables with their columns, and the cookbook's examples.

import { cookbook, query } from "../api.js";
import { button, choice, div, span } from "../components/elements.js";
import { loaded } from "../components/status.js";
import { useLoad } from "../hooks.js";
import { h, useState } from "../libraries.js";

const COLUMNS = `
  SELECT table_name, column_name, data_type FROM information_schema.columns
  WHERE table_schema <> 'information_schema' AND NOT starts_with(table_name, '_') ORDER BY table_name, ordinal_position`;

/** @type {[RegExp, string][]} */
const TYPES = [
  [/Utf8/, "text"],
  [/^U?Int/, "integer"],
  [/^(Float|Decimal)/, "float"],
  [/^Timestamp/, "timestamp"],
];

/** An Arrow type as the docs call it.
 * @param {string} type */
const typeName = (type) => TYPES.find(([pattern]) => pattern.test(type))?.[1] ?? type.toLowerCase();

/** @param {{onInsert: (text: string) => void, onRun: (sql: string) => void}} props */
function Schema({ onInsert, onRun }) {
  const state = useLoad((signal) => query(COLUMNS, [], signal), []);
  return loaded(state, (columns) =>
    [...new Set(columns.map((column) => column.table_name))].map((table) => {
      const items = columns
        .filter((column) => column.table_name === table)
        .map(({ column_name, data_type }) =>
          button([column_name, span("muted", typeName(data_type))], () => onInsert(column_name), { class: "column" }),
        );
      const preview = button("Show 100 rows", () => onRun(`SELECT * FROM ${table} LIMIT 100`), {
        class: "column preview",
      });
      return h("details", null, h("summary", null, table), preview, items);
    }),
  );
}

/** @param {{onRun: (sql: string) => void}} props */
function Examples({ onRun }) {
  return loaded(useLoad(cookbook, []), (examples) =>
    examples.map(({ title, text, sql }) =>
      button([div("", title), div("muted", text.replaceAll("`", ""))], () => onRun(sql.trim()), { class: "example" }),
    ),
  );
}

/** @param {{onInsert: (text: string) => void, onRun: (sql: string) => void}} props */
export function Sidebar({ onInsert, onRun }) {
  const [tab, setTab] = useState("tables");
  return h(
    "aside",
    { class: "sidebar" },
    choice(
      tab,
      [
        ["tables", "Tables"],
        ["examples", "Examples"],
      ],
      setTab,
    ),
    div("scroll", tab === "tables" ? h(Schema, { onInsert, onRun }) : h(Examples, { onRun })),
  );
}
