// The keys and folders under one prefix.

import { html } from "../dom.js";
import { heading, link, muted } from "../parts.js";
import { address } from "../place.js";
import { compareNames, listing } from "../table.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */

/**
 * @param {Visit} visit
 * @param {string} prefix
 */
export function keys(visit, prefix) {
  /** @type {Feed<string[] | null>} */
  const names = visit.answer("kv/", prefix, { keys: "true", separator: "/" });
  const isFolder = (/** @type {string} */ key) => key.endsWith("/") && key !== prefix;
  const list = listing({
    nouns: "keys",
    words: (/** @type {string} */ key) => [key.slice(prefix.length)],
    columns: {
      Name: (key) => link(isFolder(key) ? "keys" : "key", key, key.slice(prefix.length) || "(the folder's own value)"),
      Kind: (key) => muted(isFolder(key) ? "folder" : "key"),
    },
  });
  const update = () => list.show((names.value ?? []).sort((a, b) => +isFolder(b) - +isFolder(a) || compareNames(a, b)));
  const create = html("a", { class: "button primary", href: address("key", "", { in: prefix }) }, "New key");
  return [heading(trail(prefix), "", create), visit.gated([names], list.element, update)];
}

/**
 * A key or a prefix, with a link to each folder above it.
 * @param {string} path
 */
export function trail(path) {
  const steps = ["", ...(path.match(/[^/]*\/|[^/]+/g) ?? [])];
  const names = steps.map((step, place) => (place ? step.replace(/\/$/, "") : "Keys"));
  const folders = names.slice(0, -1).map((name, place) => link("keys", steps.slice(0, place + 1).join(""), name));
  return [...folders.flatMap((folder) => [folder, muted(" / ")]), names.at(-1)];
}
