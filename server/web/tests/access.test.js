// What a real browser may do with a server.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, launchBrowser, settled, startServer } from "./harness.js";

const TOKEN = "only-for-reading-in-tests";

async function start(t, ...options) {
  const [server, browser] = await Promise.all([startServer(...options), launchBrowser()]);
  t.after(() => Promise.all([browser.close(), server.stop()]));
  return { server, browser };
}

test("the page takes a token as the browser's password", async (t) => {
  const { server, browser } = await start(t, "--read-token", TOKEN);
  assert.equal((await fetch(server.url)).status, 401);
  const page = await browser.newPage({ httpCredentials: { username: "anyone", password: TOKEN } });
  await page.goto(`${server.url}#/sql?q=${encodeURIComponent("SELECT 6 * 7 AS n")}`);
  await settled(page);
  assert.equal(await page.locator("tbody td").textContent(), "42");
});

test("another site's page cannot add a trace", async (t) => {
  const { server, browser } = await start(t);
  const other = createServer((_, reply) => reply.end("another site")).listen(0, "127.0.0.1");
  await once(other, "listening");
  t.after(() => other.close());

  const bytes = [...readFileSync(join(ROOT, "examples/made-up.xplane.pb"))];
  const post = ([url, bytes]) => fetch(url, { method: "POST", mode: "no-cors", body: new Uint8Array(bytes) });
  const page = await browser.newPage();
  for (const [run, site] of [
    ["other", `http://127.0.0.1:${other.address().port}/`],
    ["own", server.url],
  ]) {
    await page.goto(site);
    await page.evaluate(post, [`${server.url}ingest?run=${run}`, bytes]);
  }
  assert.deepEqual(await server.query("SELECT run FROM runs"), [{ run: "own" }]);
});
