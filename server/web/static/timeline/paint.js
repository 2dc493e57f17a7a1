// Draws the tracks on a canvas.

import { fillLabel, prepare } from "./canvas.js";
import { brief, compact, count as counted } from "../format.js";
import { color, inkOn, spanColor } from "../theme.js";
import { COUNTER, LANE, PADDING, lanesTop } from "./layout.js";
import { matcher } from "./pattern.js";
import { xOf } from "./view.js";

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./layout.js").Row} Row */
/** @typedef {import("./tiles.js").Tile} Tile */

/** @param {HTMLCanvasElement} canvas @param {Scene} scene @param {{time: number}[]} ticks
 * @param {string} search Spans that do not match it are dimmed. */
export function paint(canvas, scene, ticks, search) {
  const { view, width, height } = scene;
  const context = prepare(canvas, width, height);
  context.fillStyle = color("grid");
  for (const { time } of ticks) context.fillRect(Math.round(xOf(view, width, time)), 0, 1, height);
  const belowPinned = new Path2D();
  belowPinned.rect(0, scene.pinnedHeight, width, height);
  for (const row of scene.rows) {
    const tile = scene.tiles.get(row.key);
    if (!row.line || !tile) continue;
    const { offset, trace } = row.line.source;
    /** @param {number} time */
    const x = (time) => Math.min(width + 2, Math.max(-2, xOf(view, width, time + offset)));
    context.save();
    if (!row.pinned) context.clip(belowPinned);
    paintSpans(context, scene, row, tile, x, matcher(search));
    if (row.counter) paintCounter(context, tile, row.top + PADDING, x, Number(trace.dur_ns));
    context.restore();
  }
}

/** @param {CanvasRenderingContext2D} context @param {Scene} scene @param {Row} row @param {Tile} tile
 * @param {(time: number) => number} x @param {(name: string) => boolean} matches */
function paintSpans(context, { width, height }, row, tile, x, matches) {
  const { laneHeight } = row;
  /** Hashing and searching a long name for each of its spans would cost more than drawing them.
   * @type {Map<string, {fill: string, ink: string, dim: boolean, label: string}>} */
  const looks = new Map();
  for (const [lane, start, dur, , count, nameIndex, kind] of tile.spans) {
    const top = lanesTop(row) + lane * laneHeight;
    const [left, right] = [x(start), x(start + dur)];
    if (right < 0 || left > width || top + laneHeight < 0 || top > height) continue;
    let look = looks.get(kind + nameIndex);
    if (!look) {
      const name = tile.names[nameIndex];
      const [fill, dim] = [spanColor(name, kind), !matches(name)];
      look = { fill: color(fill), ink: color(dim ? "text" : inkOn(fill)), dim, label: brief(name) };
      looks.set(kind + nameIndex, look);
    }
    const length = right - left;
    // A merged span has gaps inside it, and must not pass for busy time.
    context.globalAlpha = look.dim ? 0.28 : count > 1 && length > 3 ? 0.55 : 1;
    context.fillStyle = look.fill;
    context.fillRect(
      left,
      top,
      length > 3 ? length - 0.75 : Math.max(1, length),
      laneHeight === LANE ? LANE - 1 : laneHeight,
    );
    if (laneHeight === LANE && length > 26) {
      context.fillStyle = count > 1 ? color("text") : look.ink;
      context.globalAlpha = look.dim ? 0.55 : count > 1 ? 0.65 : 1;
      const from = Math.max(0, left);
      fillLabel(context, count > 1 ? `${counted(count)} events` : look.label, from, top + LANE / 2, right - from);
    }
  }
  context.globalAlpha = 1;
}

/** A sample holds until the next, and the last until the trace ends. The scale runs from zero to the tile's extremes.
 * @param {CanvasRenderingContext2D} context @param {Tile} tile @param {number} top
 * @param {(time: number) => number} x @param {number} traceEnd */
function paintCounter(context, { counter, samples }, top, x, traceEnd) {
  if (samples.length === 0) return;
  const low = samples.reduce((least, sample) => Math.min(least, Number(sample[1])), 0);
  const high = samples.reduce((most, sample) => Math.max(most, Number(sample[2])), 0);
  /** @param {number} value */
  const y = (value) => top + 1 + (COUNTER - 5) * (1 - (Number(value) - low) / (high - low || 1));

  const path = new Path2D();
  for (const [i, [start, min, max, last]] of samples.entries()) {
    for (const value of [min, max, last]) path.lineTo(x(start), y(value));
    path.lineTo(x(samples[i + 1]?.[0] ?? traceEnd), y(last));
  }
  context.strokeStyle = context.fillStyle = color("accent");
  context.stroke(path);
  path.lineTo(x(traceEnd), y(0));
  path.lineTo(x(samples[0][0]), y(0));
  context.globalAlpha = 0.16;
  context.fill(path);
  context.globalAlpha = 1;

  const label = `${brief(counter ?? "counter")}, up to ${compact(high)}`;
  context.fillStyle = color("surface");
  context.fillRect(2, top + COUNTER - 19, context.measureText(label).width + 8, 14);
  context.fillStyle = color("muted");
  context.fillText(label, 6, top + COUNTER - 11.5);
}
