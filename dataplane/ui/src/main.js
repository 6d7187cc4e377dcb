// Puts the UI together, and shows the page that the address names.

import { account } from "./account.js";
import { html, redraw } from "./dom.js";
import { freshness } from "./freshness.js";
import { onKey } from "./keyboard.js";
import { Visit } from "./live.js";
import { cluster } from "./pages/cluster.js";
import { explain } from "./pages/explain.js";
import { intention } from "./pages/intention.js";
import { intentions } from "./pages/intentions.js";
import { key } from "./pages/key.js";
import { keys } from "./pages/keys.js";
import { node } from "./pages/node.js";
import { nodes } from "./pages/nodes.js";
import { proxies } from "./pages/proxies.js";
import { routes } from "./pages/routes.js";
import { service } from "./pages/service.js";
import { services } from "./pages/services.js";
import { timeline } from "./pages/timeline.js";
import { topology } from "./pages/topology.js";
import { heading } from "./parts.js";
import { here } from "./place.js";
import { menu, namespacePicker, themePicker } from "./shell.js";

/** @import { Content } from "./dom.js" */
/** @typedef {(visit: Visit, name: string) => Content} Page */

/** @type {Map<string, Page>} The pages in the menu. */
const SECTIONS = new Map(
  Object.entries({ services, nodes, timeline, topology, intentions, routes, proxies, explain, keys, cluster }),
);
/** @type {Map<string, Page>} Each is about one row of the section that is named by its plural. */
const DETAILS = new Map(Object.entries({ service, node, intention, key }));

let visit = new Visit();
const section = () => (DETAILS.has(here().page) ? `${here().page}s` : here().page);
const [nav, page] = [html("nav", { class: "menu", "aria-label": "Pages" }), html("div")];
const skip = html("button", { type: "button", class: "skip" }, "Skip to the page");
const [fresh, picker, user] = [freshness(() => visit.staleness()), namespacePicker(section), account(show)];

function show() {
  const place = here();
  const render = SECTIONS.get(place.page) ?? DETAILS.get(place.page);
  visit.end();
  visit = new Visit(fresh.draw);
  const content = render ? render(visit, place.name) : heading("No such page", "Choose one from the menu.");
  page.replaceChildren(html("div", { class: "stack" }, content));
  document.title = `${page.querySelector("h1")?.textContent} · Legation`;
  redraw(nav, menu(section()));
  picker.refresh();
}

function focusPage() {
  page.querySelector("h1")?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

document.body.replaceChildren(
  skip,
  nav,
  html("header", { class: "top" }, picker.element, fresh.light, themePicker(), user.controls),
  html("main", { class: "stack" }, fresh.banner, user.advice, page),
);
skip.addEventListener("click", focusPage);
addEventListener("keydown", onKey);
addEventListener("hashchange", () => {
  show();
  // Someone who is stepping through the namespaces by key keeps their place.
  if (!picker.element.contains(document.activeElement)) focusPage();
});
show();
