// A trace's warnings.

import { span } from "../components/elements.js";
import { count } from "../format.js";
import { h } from "../libraries.js";

/** @param {import("../api.js").Warning[]} warnings */
export function warningList(warnings) {
  const items = warnings.map((it) =>
    h("li", null, span("chip warning", `${it.code} × ${count(it.count)}`), span("message", it.message)),
  );
  return items.length > 0 && h("ul", { class: "warnings" }, items);
}
