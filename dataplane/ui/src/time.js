// Times and spans, as people read them.

import { html } from "./dom.js";
import { counted } from "./parts.js";

/** @type {[string, number][]} */
const UNITS = [
  ["year", 365 * 86_400],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

/**
 * In the largest unit of which there are two.
 * @param {number} seconds
 */
export function span(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["second", 1];
  return counted(Math.floor(seconds / size), unit);
}

/**
 * `YYYY-MM-DDTHH:MM:SS` in the reader's zone, as a field for a time takes it.
 * @param {string | number} time
 */
export function local(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19) ?? "";
}

/** @param {string | number} time */
export function moment(time) {
  const exact = new Date(time).toJSON() ?? "";
  return html("time", { datetime: exact, title: exact }, local(time).replace("T", " "));
}
