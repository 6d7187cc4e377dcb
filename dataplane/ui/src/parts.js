// The small pieces that pages share.

import { html } from "./dom.js";
import { address } from "./place.js";

/** @import { Content } from "./dom.js" */
/** @import { Params } from "./place.js" */
/** @typedef {"passing" | "warning" | "critical" | "neutral"} Tone */

const SHOWN_TAGS = 8;

/**
 * A tone has a shape as well as a colour.
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text = tone) {
  return html("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {Content[]} content
 */
export function notice(tone, ...content) {
  return html("p", { class: `notice ${tone}`, role: tone === "critical" ? "alert" : "status" }, ...content);
}

/**
 * @param {string} page
 * @param {string} name
 * @param {Content} text
 * @param {Params} params
 */
export function link(page, name, text = name, params = {}) {
  return html("a", { href: address(page, name, params) }, text);
}

/**
 * @param {Content} title
 * @param {Content} subtitle
 * @param {Content[]} actions
 */
export function heading(title, subtitle, ...actions) {
  const words = html("div", {}, html("h1", { tabindex: -1 }, title), subtitle && html("p", {}, subtitle));
  return html("header", { class: "heading" }, words, ...actions);
}

/**
 * The heading of the pages about one service.
 * @param {string} service
 * @param {string} current
 */
export function serviceHeading(service, current) {
  const pages = { service: "Instances", topology: "Topology", routes: "Routes", timeline: "Timeline" };
  const tabs = Object.entries(pages).map(([page, label]) =>
    html("a", { href: address(page, service), "aria-current": page === current && "page" }, label),
  );
  return [heading(service, ""), html("nav", { class: "tabs", "aria-label": "This service" }, tabs)];
}

/**
 * @param {string} title
 * @param {Content[]} content
 */
export function section(title, ...content) {
  return html("section", { class: "stack" }, html("h2", {}, title), ...content);
}

/** @param {string[]} all */
export function tags(all) {
  const shown = all.slice(0, SHOWN_TAGS).map((tag) => html("span", { class: "tag", title: tag }, tag));
  return html("span", { class: "tags" }, shown, all.length > SHOWN_TAGS && muted(`+${all.length - SHOWN_TAGS}`));
}

/** @param {Record<string, string> | null} meta */
export function pairs(meta) {
  return Object.entries(meta ?? {}).map(([key, value]) => `${key}=${value}`);
}

/** @param {Content[]} content */
export function muted(...content) {
  return html("span", { class: "muted" }, ...content);
}

/** @param {Content} text */
export function code(text) {
  return html("code", {}, text);
}

/** @param {string} text */
export function output(text) {
  return text.trim() && html("pre", { class: "output" }, text.trim());
}

/** @param {Content} text */
export function empty(text) {
  return html("p", { class: "empty" }, text);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

/**
 * @param {string} host
 * @param {number} port
 */
export function endpoint(host, port) {
  return port ? `${host.includes(":") ? `[${host}]` : host}:${port}` : host;
}
