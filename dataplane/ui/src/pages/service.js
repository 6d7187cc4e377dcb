// One service's instances and sidecars, with what their checks last said.

import { checkList, onNode, worst, worstFirst } from "../catalog.js";
import { html } from "../dom.js";
import { badge, code, endpoint, link, muted, pairs, serviceHeading, tags } from "../parts.js";
import { listing } from "../table.js";

/** @import { CatalogNode, Check, Instance, Status } from "../catalog.js" */
/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {{Node: CatalogNode, Service: Instance & {Kind?: string}, Checks: Check[]}} Entry */
/** @typedef {Entry & {name: string, status: Status}} Row */

/**
 * @param {Visit} visit
 * @param {string} name
 */
export function service(visit, name) {
  /** @type {Feed<Map<string, Entry>>} */
  const instances = visit.rows("health/service/", name, (row) => identify(row));
  /** @type {Feed<Entry[]>} */
  const inMesh = visit.answer("health/connect/", name);
  const list = listing({
    nouns: "instances",
    words: (/** @type {Row} */ { name, status, Node, Service, Checks }) => [
      ...[name, status, Node.Node, Service.Address || Node.Address, ...Service.Tags, ...pairs(Service.Meta)],
      ...Checks.map((check) => check.Output),
    ],
    columns: {
      Instance: ({ name, Service }) => [
        html("strong", {}, name),
        html("div", {}, muted(Service.Kind?.replace("connect-proxy", "sidecar"))),
        tags([...Service.Tags, ...pairs(Service.Meta)]),
      ],
      Health: (row) => badge(row.status),
      Node: ({ Node, Service }) => [
        html("div", {}, link("node", Node.Node)),
        code(endpoint(Service.Address || Node.Address, Service.Port)),
      ],
      Checks: (row) => checkList(row.Checks.map(attributed)),
    },
  });
  const update = () => {
    const sidecars = inMesh.value.filter((entry) => entry.Service.Kind === "connect-proxy");
    const rows = [...instances.value.values(), ...sidecars].map((entry) => ({
      ...entry,
      name: entry.Service.ID,
      status: worst(entry.Checks.map((check) => check.Status)),
    }));
    list.show(worstFirst(rows));
  };
  return [serviceHeading(name, "service"), visit.gated([instances, inMesh], list.element, update)];
}

/** @param {Entry | {Node: string, ServiceID: string}} row a whole one, or one that is deleted */
function identify(row) {
  return "Service" in row ? onNode(row.Node.Node, row.Service.ID) : onNode(row.Node, row.ServiceID);
}

/** @param {Check} check */
function attributed(check) {
  return check.ServiceID ? check : { ...check, Name: `The node: ${check.Name || check.CheckID}` };
}
