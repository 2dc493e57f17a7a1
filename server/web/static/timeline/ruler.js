// The ticks of the time axis.

import { timeUnit } from "../format.js";

const LEAST_GAP_PX = 110;

/** Far into a trace, full times would differ only in their last digits, so labels then count from a round `base`.
 * @param {import("./view.js").View} view @param {number} width
 * @returns {{base: string, ticks: {time: number, label: string}[]}} */
export function ruler({ start, end }, width) {
  const least = Math.max(1, ((end - start) * LEAST_GAP_PX) / Math.max(1, width));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
  const round = 1000 ** Math.ceil(Math.log10(end - start) / 3);
  const base = Math.max(0, Math.floor(start / round) * round);
  const [size, unit] = timeUnit(Math.max(step, end - base));
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));

  const ticks = [];
  for (let i = Math.ceil(start / step); i * step < end; i++) {
    ticks.push({ time: i * step, label: `${base ? "+" : ""}${((i * step - base) / size).toFixed(decimals)} ${unit}` });
  }
  const [baseSize, baseUnit] = timeUnit(base);
  return { base: base ? `${base / baseSize} ${baseUnit}` : "", ticks };
}
