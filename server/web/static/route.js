// The URL's fragment, `#/page?params`, which holds all that it takes to show the same view again.

/** @typedef {Record<string, string | number | bigint | string[] | null | undefined>} Params */

export function currentRoute() {
  const [, page = "", search = ""] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, params: new URLSearchParams(search) };
}

/** Empty and absent values are left out.
 * @param {string} page @param {Params} [params] */
export function href(page, params = {}) {
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(params)) {
    for (const item of [value].flat()) if (item != null && item !== "") search.append(key, String(item));
  }
  return search.size > 0 ? `#/${page}?${search}` : `#/${page}`;
}

/** @param {string} traceId @param {number | bigint} id */
export const eventHref = (traceId, id) => href("timeline", { trace: traceId, event: id });

/** Shows another view.
 * @param {string} page @param {Params} params */
export function navigate(page, params) {
  location.hash = href(page, params);
}

/** Records the state of the view on screen, without loading it again. Does nothing if the user has left `page`.
 * @param {string} page @param {Params} params @param {"replaceState" | "pushState"} [how] */
export function record(page, params, how = "replaceState") {
  const url = href(page, params);
  if (currentRoute().page === page && url !== location.hash) history[how](null, "", url);
}

/** Like `record`, but keeps the parameters that it is not given.
 * @param {string} page @param {Params} params */
export function amend(page, params) {
  record(page, { ...Object.fromEntries(currentRoute().params), ...params });
}
