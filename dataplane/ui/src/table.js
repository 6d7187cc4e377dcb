// Tables. One that may be long is searched and paged, so the document stays small however many rows there are.

import { html, redraw } from "./dom.js";
import { empty } from "./parts.js";
import { param, remember } from "./place.js";

/** @import { Content } from "./dom.js" */
/**
 * @template Row
 * @typedef {Record<string, (row: Row) => Content>} Columns
 */

const PAGE_ROWS = 100;
const order = new Intl.Collator("en", { numeric: true });

/** Puts `web-2` before `web-10`. */
export const compareNames = order.compare;

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Columns<Row>} columns
 * @param {string} whenEmpty
 */
export function table(rows, columns, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const titles = Object.keys(columns).map((title) => html("th", { scope: "col" }, title));
  const cells = (/** @type {Row} */ row) => Object.values(columns).map((cell) => html("td", {}, cell(row)));
  const body = rows.map((row) => html("tr", {}, cells(row)));
  const whole = html("table", {}, html("thead", {}, html("tr", {}, titles)), html("tbody", {}, body));
  return html("div", { class: "card scrolls" }, whole);
}

/**
 * @template Row
 * @param {object} options
 * @param {string} options.nouns what the rows are
 * @param {Columns<Row>} options.columns
 * @param {(row: Row) => unknown[]} options.words what a search looks in
 * @param {string} [options.whenEmpty]
 */
export function listing({ nouns, columns, words, whenEmpty = `There are no ${nouns} that you may see.` }) {
  const label = `Search ${nouns}`;
  const search = html("input", { type: "search", placeholder: label, "aria-label": label, value: param("q") });
  const [previous, next] = ["Previous", "Next"].map((text) => html("button", { type: "button" }, text));
  const [count, body] = [html("span", { class: "muted count" }), html("div")];
  const bar = html("div", { class: "bar" }, html("div", { class: "search" }, search), count, previous, next);
  /** @type {Row[]} */
  let all = [];
  let page = Math.max(Number.parseInt(param("page"), 10) || 1, 1);

  function draw() {
    const terms = search.value.toLowerCase().split(" ").filter(Boolean);
    const fits = (/** @type {string} */ text) => terms.every((term) => text.includes(term));
    const found = terms.length ? all.filter((row) => fits(words(row).join(" ").toLowerCase())) : all;
    const pages = Math.max(Math.ceil(found.length / PAGE_ROWS), 1);
    page = Math.min(page, pages);
    const start = (page - 1) * PAGE_ROWS;
    const shown = found.slice(start, start + PAGE_ROWS);
    const [from, to, total] = [start + 1, start + shown.length, found.length].map((n) => n.toLocaleString("en"));
    redraw(count, pages > 1 ? `${from}–${to} of ${total}` : terms.length > 0 && `${total} found`);
    previous.hidden = next.hidden = pages === 1;
    previous.disabled = page === 1;
    next.disabled = page === pages;
    const focused = body.querySelector("a:focus")?.getAttribute("href");
    redraw(body, table(shown, columns, all.length ? `No ${nouns} match the search.` : whenEmpty));
    // The focus follows a row that has moved, or Enter would open whichever took its place.
    if (focused && document.activeElement?.getAttribute("href") !== focused) {
      [...body.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
    }
  }

  /** @param {number} wanted */
  function turnTo(wanted) {
    page = wanted;
    remember({ q: search.value, page: page > 1 ? page : "" });
    draw();
  }

  search.addEventListener("input", () => turnTo(1));
  previous.addEventListener("click", () => turnTo(page - 1));
  next.addEventListener("click", () => turnTo(page + 1));
  return {
    element: html("div", { class: "stack" }, bar, body),
    /** @param {Row[]} rows */
    show(rows) {
      all = rows;
      draw();
    },
  };
}
