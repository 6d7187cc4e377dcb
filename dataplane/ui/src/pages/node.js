// One node: its own checks, and its services.

import { checkList, worst, worstFirst } from "../catalog.js";
import { html, redraw } from "../dom.js";
import { badge, code, empty, endpoint, heading, link, muted, pairs, section, tags } from "../parts.js";
import { address } from "../place.js";
import { listing } from "../table.js";

/** @import { CatalogNode, Check, Instance, Status } from "../catalog.js" */
/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {Instance & {name: string, status: Status, checks: Check[], host: string}} Row */

/**
 * @param {Visit} visit
 * @param {string} name
 */
export function node(visit, name) {
  /** @type {Feed<{Node: CatalogNode | null, Services: Instance[] | null}>} */
  const contents = visit.answer("catalog/node-services/", name);
  /** @type {Feed<Check[]>} */
  const checks = visit.answer("health/node/", name);
  const [subtitle, own] = [html("span"), html("div")];
  const list = listing({
    nouns: "instances",
    words: (/** @type {Row} */ row) => [row.ID, row.Service, row.status, ...row.Tags],
    columns: {
      Service: (row) => [link("service", row.Service), html("div", {}, muted(row.ID)), tags(row.Tags)],
      Health: ({ status, checks }) => [
        badge(status),
        status !== worst(checks.map((check) => check.Status)) && html("div", {}, muted("as the node is")),
      ],
      Address: (row) => code(endpoint(row.host, row.Port)),
      Checks: (row) => checkList(row.checks),
    },
  });
  const update = () => {
    const { Node, Services } = contents.value;
    const byService = Map.groupBy(checks.value, (check) => check.ServiceID);
    const ofNode = byService.get("") ?? [];
    redraw(subtitle, Node && [code(Node.Address), " ", tags(pairs(Node.Meta))]);
    redraw(own, Node ? html("div", { class: "card padded" }, checkList(ofNode)) : empty("You can see no such node."));
    const rows = (Services ?? []).map((service) => {
      const checks = byService.get(service.ID) ?? [];
      const status = worst([...checks, ...ofNode].map((check) => check.Status));
      return { ...service, name: service.ID, status, checks, host: service.Address || (Node?.Address ?? "") };
    });
    list.show(worstFirst(rows));
  };
  return [
    heading(name, subtitle, html("a", { class: "button", href: address("timeline", "", { node: name }) }, "Timeline")),
    visit.gated([contents, checks], [section("Its own checks", own), section("Services", list.element)], update),
  ];
}
