// The vendored libraries, with the types of the packages that they were copied from.

import * as hooks from "./vendor/preact-hooks.js";
import * as preact from "./vendor/preact.js";
import uplot from "./vendor/uplot.js";

export const { h, render } = /** @type {typeof import("preact")} */ (/** @type {unknown} */ (preact));

export const { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } =
  /** @type {typeof import("preact/hooks")} */ (/** @type {unknown} */ (hooks));

export const uPlot = /** @type {typeof import("uplot")} */ (/** @type {unknown} */ (uplot));
