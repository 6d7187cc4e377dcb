// Where the reader is. All of it is in the address, as `#/PAGE/NAME?PARAMETERS`, so that any view can be shared.

/** @typedef {Record<string, string | number | string[] | undefined>} Params */

export const DEFAULT_NAMESPACE = "default";

export function here() {
  const [, page = "", name = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page: page || "services", name: decoded(name), params: new URLSearchParams(query) };
}

/** @param {string} name */
export function param(name) {
  return here().params.get(name) ?? "";
}

export function namespace() {
  return param("ns") || DEFAULT_NAMESPACE;
}

/**
 * The address of a page, in this namespace unless `params` names another.
 * @param {string} page
 * @param {Params} params
 */
export function address(page, name = "", params = {}) {
  const ns = params.ns ?? namespace();
  const path = name && `/${encodeURIComponent(name).replaceAll("%2F", "/")}`;
  return `#/${page}${path}${query({ ...params, ns: ns === DEFAULT_NAMESPACE ? "" : ns })}`;
}

/**
 * Changes parameters of the address without leaving the page. An empty one is removed.
 * @param {Params} params
 */
export function remember(params) {
  const place = here();
  history.replaceState(null, "", address(place.page, place.name, { ...Object.fromEntries(place.params), ...params }));
}

/**
 * A query string of the parameters that are not empty.
 * @param {Params} params
 */
export function query(params) {
  const pairs = Object.entries(params).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value || value === 0 ? [[name, String(value)]] : [])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
