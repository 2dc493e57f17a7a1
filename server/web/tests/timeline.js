// Finds things on the timeline's canvas, by the view in the URL and the names of the rows.

import { settled, urlParams } from "./harness.js";

/** The view, once the URL has one that passes `test`. */
export async function viewWhere(page, test = () => true) {
  const read = (params) => ({ start: Number(params.get("start") ?? NaN), end: Number(params.get("end") ?? NaN) });
  await page.waitForURL((url) => {
    const view = read(new URLSearchParams(url.hash.split("?")[1]));
    return view.end > view.start && test(view);
  });
  await settled(page);
  return read(urlParams(page));
}

export const track = (page, name) => page.locator(".line-track").filter({ has: page.getByText(name, { exact: true }) });

/** The point on screen of a time in a lane of a line. */
export async function pointAt(page, line, time, lane = 0) {
  const { start, end } = await viewWhere(page);
  const canvas = await page.locator(".tracks canvas").boundingBox();
  const row = await line.boundingBox();
  return [canvas.x + ((time - start) / (end - start)) * canvas.width, row.y + 11 + 17 * lane];
}

/** The two lines of the tooltip at a point. */
export async function tooltipAt(page, point) {
  await page.mouse.move(...point);
  await settled(page);
  return page.locator(".tooltip > div").allTextContents();
}

/** Whether the canvas has an opaque pixel at a point. */
export function isPainted(page, point) {
  return page.locator(".tracks canvas").evaluate((canvas, [x, y]) => {
    const { left, top } = canvas.getBoundingClientRect();
    return canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data[3] === 255;
  }, point);
}

/** The side panel's facts and stats about the selected event, once it has this name. */
export async function factsOf(page, name) {
  await page.locator(".details h2").getByText(name, { exact: true }).waitFor();
  await settled(page);
  const pairs = await page
    .locator(".details dt")
    .evaluateAll((terms) => terms.map((it) => [it.textContent, it.nextSibling.textContent]));
  return Object.fromEntries(pairs);
}

export const entryNames = (scope) => scope.locator(".entry .cut").allTextContents();
