// The SQL console.

import { queryCsv, queryHead } from "../api.js";
import { button, choice, div, span } from "../components/elements.js";
import { Failure, Note, loaded } from "../components/status.js";
import { count, counted, duration } from "../format.js";
import { useLoad } from "../hooks.js";
import { h, useLayoutEffect, useRef, useState } from "../libraries.js";
import { record } from "../route.js";
import { QuickChart } from "./chart.js";
import { Editor } from "./editor.js";
import { faultOffset } from "./highlight.js";
import { Results } from "./results.js";
import { Sidebar } from "./sidebar.js";

const MOST_ROWS = 5000;

/** The editor's text, which outlives the view so that a look at another tab does not lose it. */
let draft =
  "SELECT module, count(*) AS kernels, sum(dur_ns) AS total_ns\nFROM kernels\nGROUP BY module\nORDER BY total_ns DESC";

/** @param {string} sql @param {AbortSignal} signal */
async function timedQuery(sql, signal) {
  const started = performance.now();
  const result = await queryHead(sql, MOST_ROWS, signal);
  return { ...result, ns: (performance.now() - started) * 1e6 };
}

/** @param {string} sql */
async function download(sql) {
  const href = URL.createObjectURL(await queryCsv(sql));
  Object.assign(document.createElement("a"), { href, download: "planedb.csv" }).click();
  URL.revokeObjectURL(href);
}

/** @param {{params: URLSearchParams}} props */
export function SqlPage({ params }) {
  const shared = params.get("q");
  const [sql, setSql] = useState(shared ?? draft);
  // An object, so that running the same text again is a change.
  const [asked, setAsked] = useState(shared ? { sql: shared } : null);
  const [view, setView] = useState(params.get("view") === "chart" ? "chart" : "table");
  const [saving, setSaving] = useState(/** @type {{busy?: boolean, error?: Error}} */ ({}));
  const area = useRef(/** @type {?HTMLTextAreaElement} */ (null));
  const state = useLoad(async (signal) => asked && timedQuery(asked.sql, signal), [asked]);
  useLayoutEffect(() => void (draft = sql), [sql]);

  /** @param {string} text @param {string} shown */
  const remember = (text, shown) => record("sql", { q: text, view: shown === "chart" ? shown : null }, "pushState");
  /** @param {string} text */
  const run = (text) => {
    setSql(text);
    setAsked({ sql: text });
    setSaving({});
    remember(text, view);
  };
  /** @param {string} text */
  const insert = (text) => {
    if (!area.current) return;
    area.current.setRangeText(text, area.current.selectionStart, area.current.selectionEnd, "end");
    area.current.focus();
    setSql(area.current.value);
  };
  /** @param {string} text */
  const save = (text) => {
    setSaving({ busy: true });
    download(text).then(
      () => setSaving({}),
      (error) => setSaving({ error }),
    );
  };

  const { value: result, error } = state;
  const fault = error && asked?.sql === sql ? faultOffset(sql, error.message) : null;
  const tools = asked &&
    result && [
      span(
        "muted",
        `${result.more ? `The first ${count(MOST_ROWS)} rows` : counted(result.rows.length, "row")} in ${duration(result.ns)}`,
      ),
      choice(
        view,
        [
          ["table", "Table"],
          ["chart", "Chart"],
        ],
        (next) => {
          setView(next);
          remember(asked.sql, next);
        },
      ),
      button("Download CSV", () => save(asked.sql), {
        disabled: saving.busy,
        title: "Runs the query again, and saves every row",
      }),
    ];
  const output = loaded(state, (result) => {
    if (!result)
      return h(Note, null, "Run a query, or pick an example. Select trace_id and id to get links to the timeline.");
    if (result.rows.length === 0) return h(Note, null, "No rows.");
    return h(view === "chart" ? QuickChart : Results, { result });
  });
  return div(
    "console",
    h(Sidebar, { onInsert: insert, onRun: run }),
    div(
      "work",
      h(Editor, { sql, fault, area, onInput: setSql, onRun: () => run(sql) }),
      div(
        "toolbar",
        button("Run", () => run(sql), { class: "primary" }),
        asked && !result && !error ? button("Stop", () => setAsked(null)) : span("muted", "Ctrl+Enter"),
        span("grow"),
        tools,
      ),
      saving.error && h(Failure, { error: saving.error }),
      div("output", output),
    ),
  );
}
