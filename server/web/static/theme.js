// Light or dark: the system's choice until the user makes one. The colours themselves are in css/base.css.

import { useEffect, useState } from "./libraries.js";

const KEY = "planedb-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();

/** @type {?string} */
let chosen = null;
try {
  chosen = localStorage.getItem(KEY);
} catch {
  // The browser blocks storage.
}

const isDark = () => (chosen ? chosen === "dark" : system.matches);

/** @type {Map<string, string>} */
const resolved = new Map();

function apply() {
  document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
  resolved.clear();
  changes.dispatchEvent(new Event("change"));
}

system.addEventListener("change", apply);
apply();

export function toggleTheme() {
  chosen = isDark() ? "light" : "dark";
  apply();
  try {
    localStorage.setItem(KEY, chosen);
  } catch {
    // The choice then lasts until the page is left.
  }
}

/** Whether the theme is dark. The component renders again when that changes. */
export function useDark() {
  const [dark, setDark] = useState(isDark);
  useEffect(() => {
    const update = () => setDark(isDark());
    changes.addEventListener("change", update);
    return () => changes.removeEventListener("change", update);
  }, []);
  return dark;
}

/** The present value of the CSS colour `--name`, for a canvas.
 * @param {string} name */
export function color(name) {
  let value = resolved.get(name);
  if (!value) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    resolved.set(name, (value = getComputedStyle(probe).color));
    probe.remove();
  }
  return value;
}

/** The CSS colour of a span. A name has the same one in every view.
 * @param {string} name @param {string} [kind] */
export function spanColor(name, kind) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
  const backdrop = kind === "derived" || (kind === "python" && !name.startsWith("nn.Module"));
  if (backdrop) return `quiet-${hash % 3}`;
  return `span-${hash % 11}`;
}

/** The CSS colour of text on a span.
 * @param {string} fill What `spanColor` gave. */
export const inkOn = (fill) => (fill.startsWith("quiet") ? "text" : "on-span");

export const CANVAS_FONT = "11px Inter, system-ui, sans-serif";
