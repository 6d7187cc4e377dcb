// What surrounds every page: the menu, the namespace picker and the theme.

import { call, url } from "./api.js";
import { html, redraw } from "./dom.js";
import { address, DEFAULT_NAMESPACE, namespace } from "./place.js";

const MENU = {
  Catalog: { services: "Services", nodes: "Nodes", timeline: "Timeline" },
  Mesh: { topology: "Topology", intentions: "Intentions", routes: "Routes", proxies: "Proxies", explain: "Explain" },
  Store: { keys: "Keys" },
  Operations: { cluster: "Cluster" },
};
const THEME = "legation-theme";

/** @param {string} current */
export function menu(current) {
  const brand = html(
    "a",
    { class: "brand", href: address("services") },
    html("img", { src: "icon.svg", alt: "" }),
    "Legation",
  );
  const groups = Object.entries(MENU).flatMap(([group, pages]) => [
    html("span", { class: "group" }, group),
    ...Object.entries(pages).map(([page, label]) =>
      html("a", { href: address(page), "aria-current": page === current && "page" }, label),
    ),
  ]);
  return [brand, ...groups];
}

/** @param {() => string} section the page to go to, since what is open may not exist in another namespace */
export function namespacePicker(section) {
  const select = html("select", { name: "namespace" });
  /** @type {{Name: string}[]} */
  let listed = [];

  function draw() {
    const names = [...new Set([DEFAULT_NAMESPACE, namespace(), ...listed.map((it) => it.Name)])].sort();
    redraw(
      select,
      names.map((name) => html("option", { value: name }, name)),
    );
    select.value = namespace();
  }

  async function refresh() {
    draw();
    listed = await call(url("namespaces", "", { stale: "true" })).catch(() => []);
    draw();
  }

  select.addEventListener("change", () => location.assign(address(section(), "", { ns: select.value })));
  return { element: html("label", { class: "inline" }, "Namespace", select), refresh };
}

export function themePicker() {
  const themes = ["system", "light", "dark"].map((theme) => html("option", {}, theme));
  const select = html("select", { name: "theme" }, themes);
  const apply = () => document.documentElement.setAttribute("data-theme", select.value);
  select.value = localStorage.getItem(THEME) ?? "system";
  select.addEventListener("change", () => {
    localStorage.setItem(THEME, select.value);
    apply();
  });
  apply();
  return html("label", { class: "inline" }, "Theme", select);
}
