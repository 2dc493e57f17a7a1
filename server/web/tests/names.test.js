// Names are other people's text, and must stay text in every view.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { browserTests, cells, press, region, settled } from "./harness.js";
import { factsOf, pointAt, tooltipAt, track } from "./timeline.js";
import { US, training } from "./traces.js";

const KERNEL = `=<script>console.error("ran")</script><img src=x onerror="console.error('ran')">`;
const RUN = `it's "a" <b>run</b> $& $2 #?&%+/ é`;

const test = browserTests(async (server) => {
  await server.ingest("plain", training());
  await server.ingest(RUN, training({ gemm: KERNEL }));
});

async function assertNoMarkup(page) {
  await settled(page);
  assert.equal(await page.locator("main").locator("script, img, b, [role=alert]").count(), 0);
}

test("a run's name and a kernel's pass through the list, the overview and the timeline", async ({ page, open }) => {
  await open("");
  await page.getByRole("link", { name: RUN }).click();
  assert.equal((await cells(region(page, "Time by kernel")))[0][0], KERNEL);
  assert.equal(await page.getByLabel("Run", { exact: true }).inputValue(), RUN);
  await region(page, "Flame graph").getByText(KERNEL).waitFor();
  await assertNoMarkup(page);

  await region(page, "Time by kernel").getByText(KERNEL).click();
  assert.equal((await factsOf(page, KERNEL)).Module, "Linear");
  await page.waitForURL(/event=/);
  assert.equal((await tooltipAt(page, await pointAt(page, track(page, "compute"), 250 * US)))[0], KERNEL);
  await assertNoMarkup(page);
});

test("they pass through a comparison, its SQL and its CSV", async ({ page, open }) => {
  await open("compare", { a: "plain", b: RUN });
  assert.ok((await cells(page)).some(([name, change]) => name === KERNEL && change === "appeared"));
  await assertNoMarkup(page);

  await page.getByTitle("Open this query").click();
  assert.ok((await cells(page.locator(".output"))).some((row) => row.includes(KERNEL)));
  await assertNoMarkup(page);
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download CSV")]);
  assert.ok((await text(await download.createReadStream())).includes(`"'${KERNEL.replaceAll('"', '""')}"`));
});

test("the page's policy stops a script that did get in", async ({ page, open, errors }) => {
  await open("");
  const ran = await page.evaluate(() => {
    document.body.append(Object.assign(document.createElement("script"), { textContent: "window.ran = true" }));
    return "ran" in window;
  });
  assert.equal(ran, false);
  await settled(page);
  assert.match(errors.pop(), /Content Security Policy/);
});
