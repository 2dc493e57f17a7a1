// What the timeline shows: traces on one clock, their planes and their lines.

import { query } from "../api.js";
import { filterOf } from "../catalog.js";

/** Times on the timeline are nanoseconds from the start of its earliest trace.
 * @typedef {object} Source
 * @property {import("../catalog.js").Trace} trace
 * @property {number} offset Where the trace starts on the timeline.
 * @property {Plane[]} planes */
/** @typedef {{key: string, title: string, device: boolean, lines: Line[]}} Plane */
/** @typedef {{key: string, id: number, title: string, events: number, source: Source, plane: Plane}} Line */
/** @typedef {{sources: Source[], lines: Map<string, Line>, end: number}} Model */

/** @param {string} traceId @param {number} lineId */
export const lineKey = (traceId, lineId) => `${traceId}/${lineId}`;

/** How to place several traces: by their wall clocks, by those less each rank's estimated error, or all at zero. */
export const CLOCKS = [
  ["wall", "Wall clock"],
  ["collectives", "Aligned by collectives"],
  ["start", "Each from its start"],
];

/** @param {import("../catalog.js").Trace[]} traces @param {string} clock @param {AbortSignal} signal */
async function loadOffsets(traces, clock, signal) {
  if (clock === "start" || traces.length === 1) return traces.map(() => 0);
  const sql = "SELECT trace_id, max(clock_offset_ns) AS ns FROM stragglers WHERE run = $1 GROUP BY 1";
  const skews = clock === "collectives" ? await query(sql, [traces[0].run], signal) : [];
  const starts = traces.map(
    ({ trace_id, start_ns }) => BigInt(start_ns) - BigInt(skews.find((it) => it.trace_id === trace_id)?.ns ?? 0),
  );
  const first = starts.reduce((a, b) => (a < b ? a : b));
  return starts.map((start) => Number(start - first));
}

/** Devices come before processes, because their few lines would be lost below deep call stacks.
 * @param {import("../catalog.js").Trace[]} traces @param {string} clock @param {AbortSignal} signal @returns {Promise<Model>} */
export async function loadModel(traces, clock, signal) {
  const [filter, param] = filterOf(traces);
  const sql = `
    SELECT trace_id, plane_id, plane, pid, device, model, line_id, line, events
    FROM (SELECT trace_id, plane_id, line_id, line, events FROM lines WHERE ${filter} AND events > 0) AS l
    JOIN (SELECT trace_id, plane_id, plane, pid, device, stat(stats, 'name') AS model FROM planes WHERE ${filter}) AS p
    USING (trace_id, plane_id)
    ORDER BY device NULLS LAST, sum(events) OVER (PARTITION BY trace_id, plane_id) DESC, plane_id,
      CASE WHEN device IS NULL THEN events END DESC, line_id`;
  const [rows, offsets] = await Promise.all([query(sql, [param], signal), loadOffsets(traces, clock, signal)]);

  /** @type {Source[]} */
  const sources = traces.map((trace, i) => ({ trace, offset: offsets[i], planes: [] }));
  const byId = new Map(sources.map((source) => [source.trace.trace_id, source]));
  const lines = new Map();
  for (const row of rows) {
    const source = byId.get(row.trace_id);
    if (!source) continue;
    const key = `${row.trace_id}/plane ${row.plane_id}`;
    let plane = source.planes.at(-1);
    if (plane?.key !== key) {
      const device = row.device !== null;
      const detail = device ? row.model : row.pid !== null && !row.plane.includes(row.pid) && `pid ${row.pid}`;
      plane = { key, title: detail ? `${row.plane} · ${detail}` : row.plane, device, lines: [] };
      source.planes.push(plane);
    }
    const line = {
      key: lineKey(row.trace_id, row.line_id),
      id: row.line_id,
      title: row.line,
      events: row.events,
      source,
      plane,
    };
    plane.lines.push(line);
    lines.set(line.key, line);
  }
  return { sources, lines, end: Math.max(1, ...sources.map(({ trace, offset }) => offset + Number(trace.dur_ns))) };
}
