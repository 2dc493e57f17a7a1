// Times the timeline in Chromium, for the benchmarks: node scripts/speed.js SERVER_URL TRACE_ID.
// It prints, as JSON, the seconds to the first picture and to that after each move.

import { launchBrowser } from "../tests/harness.js";

const [url, trace] = process.argv.slice(2);

/** In the page: makes a move, if given, and waits for the frame that has all the spans of the new view. */
async function secondsUntilDrawn(wheel) {
  const frame = () => new Promise(requestAnimationFrame);
  const began = wheel ? performance.now() : 0;
  if (wheel) {
    const canvas = document.querySelector(".tracks canvas");
    const { x, y, width } = canvas.getBoundingClientRect();
    const at = { clientX: x + 0.6 * width, clientY: y + 50, bubbles: true, cancelable: true };
    canvas.dispatchEvent(new WheelEvent("wheel", { ...wheel, ...at }));
  }
  do await frame();
  while (!document.querySelector('.tracks[aria-busy="false"]'));
  await new Promise((painted) => setTimeout(painted));
  return (performance.now() - began) / 1000;
}

const browser = await launchBrowser();
try {
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  // The browser is running and has the page's files, as for a user who clicks on a trace.
  await page.goto(url, { waitUntil: "networkidle" });
  await page.goto("about:blank");
  let fetches = 0;
  page.on("request", (request) => (fetches += request.url().includes("/timeline?start")));
  await page.goto(`${url}#/timeline?trace=${trace}`, { waitUntil: "commit" });
  const first = await page.evaluate(secondsUntilDrawn);

  const [zoomIn, zoomOut] = [-150, 150].map((deltaY) => ({ deltaY, ctrlKey: true }));
  const wheels = [
    ...Array(20)
      .fill([zoomIn, { deltaX: 900 }])
      .flat(),
    ...Array(20).fill(zoomOut),
  ];
  const moves = [];
  for (const wheel of wheels) moves.push(await page.evaluate(secondsUntilDrawn, wheel));
  console.log(JSON.stringify({ first, moves, fetches }));
} finally {
  await browser.close();
}
