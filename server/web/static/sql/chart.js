// A chart of a query's rows: bars if the first column is text, and lines if it is a number or a time.

import { Plot } from "../components/plot.js";
import { Note } from "../components/status.js";
import { Table, bar } from "../components/table.js";
import { brief, compact, date, duration } from "../format.js";
import { show } from "../json.js";
import { h, useMemo } from "../libraries.js";
import { isNumeric } from "./results.js";

/** @typedef {import("./results.js").Result} Result */

const TIMESTAMP = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;
const MOST_SERIES = 12;

/** @param {string[]} columns */
const formatOf = (columns) => (columns.every((column) => /(\b|_)ns\b/.test(column)) ? duration : compact);

/** A timestamp as nanoseconds since the epoch.
 * @param {string} text */
function epochNs(text) {
  const [seconds, fraction = ""] = text.slice(0, -1).split(".");
  return BigInt(Date.parse(`${seconds}Z`)) * 1_000_000n + BigInt(fraction.padEnd(9, "0"));
}

/** @param {Result} result @param {string[]} measures */
function bars({ columns, rows }, measures) {
  const labels = columns.filter((column) => !isNumeric(rows, column));
  /** @type {import("../components/table.js").Column[]} */
  const described = labels.map((key) => ({
    key,
    title: key,
    kind: "text",
    cell: (value) => h("span", { class: "cut" }, brief(show(value))),
  }));
  for (const [i, key] of measures.entries()) {
    const most = Math.max(...rows.map((row) => Math.abs(Number(row[key]))));
    described.push(
      { key, title: key, cell: formatOf([key]) },
      { key, title: "", kind: "name", cell: (value) => bar(Math.abs(Number(value)) / most, `series-${i % 6}`) },
    );
  }
  return h(Table, { columns: described, rows, page: 50 });
}

/** One line for each measure and each value of the text columns.
 * @param {Result} result @param {string[]} measures @returns {import("../components/plot.js").Chart} */
function lines({ columns: [first, ...others], rows: all }, measures) {
  const rows = all.filter((row) => row[first] !== null);
  const timed = typeof rows[0][first] === "string";
  // Times count from the earliest, since a number cannot hold epoch nanoseconds.
  const times = timed ? rows.map((row) => epochNs(row[first])) : [0n];
  const origin = times.reduce((a, b) => (a < b ? a : b));
  const xs = rows.map((row, i) => Number(timed ? times[i] - origin : row[first]));
  const values = [...new Set(xs)].sort((a, b) => a - b);
  const places = new Map(values.map((x, i) => [x, i]));

  const groups = others.filter((column) => !measures.includes(column));
  /** @type {Map<string, (number | null)[]>} */
  const series = new Map();
  for (const [i, row] of rows.entries()) {
    for (const measure of measures) {
      const label = [...groups.map((column) => brief(show(row[column])).slice(0, 40)), measure].join(" · ");
      if (!series.has(label) && series.size < MOST_SERIES)
        series.set(
          label,
          values.map(() => null),
        );
      const points = series.get(label);
      if (points && row[measure] !== null) points[places.get(xs[i]) ?? 0] = Number(row[measure]);
    }
  }
  const label = timed ? `${first} after ${date(rows[times.indexOf(origin)][first])}` : first;
  return {
    x: { label, values, format: timed ? duration : formatOf([first]), whole: values.every(Number.isInteger) },
    series: [...series].map(([label, values]) => ({ label, values })),
    format: formatOf(measures),
    height: 340,
  };
}

/** @param {{result: Result}} props */
export function QuickChart({ result }) {
  return useMemo(() => {
    const {
      columns: [first, ...others],
      rows,
    } = result;
    const measures = others.filter((column) => isNumeric(rows, column));
    if (measures.length === 0) return h(Note, null, "A chart needs a column of numbers after the first column.");
    const xs = rows.map((row) => row[first]).filter((x) => x !== null);
    const continuous = isNumeric(rows, first) || (xs.length > 0 && xs.every((x) => TIMESTAMP.test(show(x))));
    return continuous ? h(Plot, { chart: lines(result, measures) }) : bars(result, measures.slice(0, 4));
  }, [result]);
}
