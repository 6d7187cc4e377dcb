// Every node. Its health is that of its own checks.

import { followChecks, healthBar, noTally, worstFirst, worstIn } from "../catalog.js";
import { badge, code, heading, link, pairs, tags } from "../parts.js";
import { listing } from "../table.js";

/** @import { CatalogNode, Status, Tally } from "../catalog.js" */
/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {CatalogNode & {name: string, status: Status, ofServices: Tally}} Row */

/** @param {Visit} visit */
export function nodes(visit) {
  /** @type {Feed<Map<string, CatalogNode>>} */
  const all = visit.rows("catalog/nodes", "", (node) => node.Node.toLowerCase());
  const checks = followChecks(visit);
  const list = listing({
    nouns: "nodes",
    words: (/** @type {Row} */ row) => [row.name, row.status, row.Address, ...pairs(row.Meta)],
    columns: {
      Node: (row) => link("node", row.name),
      Health: (row) => badge(row.status),
      Address: (row) => code(row.Address),
      "Its services' checks": (row) => healthBar(row.ofServices),
      Meta: (row) => tags(pairs(row.Meta)),
    },
  });
  const update = () => {
    const byNode = Map.groupBy(checks.value.values(), (check) => check.Node.toLowerCase());
    const rows = [...all.value].map(([key, node]) => {
      const [own, ofServices] = [noTally(), noTally()];
      for (const check of byNode.get(key) ?? []) (check.ServiceID ? ofServices : own)[check.Status]++;
      return { ...node, name: node.Node, status: worstIn(own), ofServices };
    });
    list.show(worstFirst(rows));
  };
  return [
    heading("Nodes", "Each dataplane, and whatever is registered without one"),
    visit.gated([all, checks], list.element, update),
  ];
}
