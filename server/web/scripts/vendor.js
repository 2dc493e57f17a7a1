// Copies the pinned libraries from node_modules to static/vendor. With --check, fails if the two differ.

import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";

const vendor = new URL("../static/vendor/", import.meta.url);

/** @param {string} path */
const read = (path) => readFileSync(new URL(`../node_modules/${path}`, import.meta.url), "utf8");

/** A library's script, named with its version and without the pointer to a source map that is not shipped.
 * @param {string} name @param {string} path */
function script(name, path) {
  const { version } = JSON.parse(read(`${name}/package.json`));
  const code = read(`${name}/${path}`).replace(/^\/\/# sourceMappingURL=.*\n?/m, "");
  return `// @ts-nocheck\n// ${name} ${version}, under the licence in ${name}-LICENSE.txt.\n${code}`;
}

const files = {
  "preact.js": script("preact", "dist/preact.module.js"),
  // An import map would be an inline script, which the content security policy forbids.
  "preact-hooks.js": script("preact", "hooks/dist/hooks.module.js").replace('from"preact"', 'from"./preact.js"'),
  "preact-LICENSE.txt": read("preact/LICENSE"),
  "uplot.js": `${script("uplot", "dist/uPlot.iife.min.js")}export default uPlot;\n`,
  "uplot.css": read("uplot/dist/uPlot.min.css"),
  "uplot-LICENSE.txt": read("uplot/LICENSE"),
};

if (process.argv.includes("--check")) {
  const found = new Map(readdirSync(vendor).map((name) => [name, readFileSync(new URL(name, vendor), "utf8")]));
  const wanted = new Map(Object.entries(files));
  const stale = [...new Set([...found.keys(), ...wanted.keys()])].filter(
    (name) => found.get(name) !== wanted.get(name),
  );
  if (stale.length > 0) {
    console.error(`static/vendor differs from the pinned packages in ${stale.join(", ")}: run \`npm run vendor\``);
    process.exit(1);
  }
} else {
  rmSync(vendor, { recursive: true, force: true });
  mkdirSync(vendor);
  for (const [name, text] of Object.entries(files)) writeFileSync(new URL(name, vendor), text);
}
