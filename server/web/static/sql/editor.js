// A text area over a coloured copy of its text, which also gives the editor its height.

import { div, span } from "../components/elements.js";
import { h } from "../libraries.js";
import { tokens } from "./highlight.js";

/** @param {object} props
 * @param {string} props.sql
 * @param {?number} props.fault The offset to mark as wrong.
 * @param {import("preact").RefObject<HTMLTextAreaElement>} props.area
 * @param {(sql: string) => void} props.onInput
 * @param {() => void} props.onRun */
export function Editor({ sql, fault, area, onInput, onRun }) {
  const copy = tokens(sql, fault).map(({ text, kind }) => (kind ? span(`sql-${kind}`, text) : text));
  /** @type {import("preact").TextareaHTMLAttributes} */
  const props = {
    value: sql,
    spellcheck: false,
    autofocus: true,
    "aria-label": "SQL",
    onInput: (event) => onInput(event.currentTarget.value),
    onKeyDown: (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      onRun();
    },
  };
  return div(
    "editor",
    div("layers", h("pre", { "aria-hidden": true }, copy, "\n"), h("textarea", { ...props, ref: area })),
  );
}
