// The run's headline numbers.

import { query } from "../api.js";
import { div } from "../components/elements.js";
import { figure } from "../components/figure.js";
import { loaded } from "../components/status.js";
import { count, counted, date, duration, percent } from "../format.js";
import { useLoad } from "../hooks.js";

/** @param {import("./page.js").Scope} props */
export function Figures({ traces, where, param }) {
  const queries = [
    `SELECT count(DISTINCT step) AS steps, median(dur_ns) AS median_ns FROM steps WHERE ${where}`,
    `SELECT count(*) AS devices, 100.0 * sum(busy_ns) / nullif(sum(span_ns), 0) AS busy_pct,
      100.0 * sum(exposed_comm_ns) / nullif(sum(span_ns), 0) AS comm_pct,
      100.0 * sum(overlap_ns) / nullif(sum(comm_ns), 0) AS overlap_pct FROM gpu_breakdown WHERE ${where}`,
  ];
  const state = useLoad((signal) => Promise.all(queries.map((sql) => query(sql, [param], signal))), []);
  const longest = Math.max(...traces.map((trace) => Number(trace.dur_ns)));
  const [started] = traces.map((trace) => trace.started_at).sort();
  return loaded(state, ([[{ steps, median_ns }], [{ devices, busy_pct, comm_pct, overlap_pct }]]) =>
    div(
      "figures",
      figure("Median step", duration(median_ns), steps ? `of ${counted(steps, "step")}` : "no steps recorded"),
      figure("Devices busy", percent(busy_pct), devices ? `over ${counted(devices, "device")}` : "no device work"),
      figure(
        "Exposed communication",
        percent(comm_pct),
        overlap_pct === null ? "no communication" : `overlap with compute: ${percent(overlap_pct)}`,
      ),
      figure(traces.length > 1 ? "Longest trace" : "Length", duration(longest), `${date(started)} UTC`),
      figure(
        "Events",
        count(traces.reduce((sum, trace) => sum + trace.events, 0)),
        `in ${counted(traces.length, "trace")}`,
      ),
    ),
  );
}
