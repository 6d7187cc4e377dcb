// The catalog's rows, and the health that they add up to.

import { html, svg } from "./dom.js";
import { badge, muted, output } from "./parts.js";
import { compareNames } from "./table.js";

/** @import { Feed } from "./feeds.js" */
/** @import { Visit } from "./live.js" */

/** @typedef {"passing" | "warning" | "critical"} Status */
/** @typedef {Record<Status, number>} Tally */
/** @typedef {Record<"Node" | "CheckID" | "Name" | "Output" | "Notes" | "ServiceID", string> & {Status: Status}} Check */
/** @typedef {{Node: string, Address: string, Meta: Record<string, string> | null}} CatalogNode */
/**
 * @typedef {object} Upstream
 * @property {string} DestinationType
 * @property {string} DestinationName
 * @property {string} [DestinationNamespace]
 * @property {string} [DestinationPartition]
 * @property {string} [DestinationPeer]
 */
/**
 * @typedef {object} Registration
 * @property {string} Node
 * @property {string} ServiceID
 * @property {string} ServiceName
 * @property {string} ServiceKind
 * @property {string[]} ServiceTags
 * @property {{DestinationServiceName?: string, Upstreams?: Upstream[]}} ServiceProxy
 * @property {{Native?: boolean}} ServiceConnect
 */
/**
 * @typedef {object} Instance
 * @property {string} ID
 * @property {string} Service
 * @property {string[]} Tags
 * @property {string} Address
 * @property {number} Port
 * @property {Record<string, string> | null} Meta
 */
/**
 * @typedef {object} Summary
 * @property {string} name
 * @property {string} kind
 * @property {Set<string>} tags
 * @property {Tally} tally of its instances
 * @property {Tally} sidecars
 * @property {Upstream[]} upstreams
 */

/** @type {Status[]} From the worst. */
export const STATUSES = ["critical", "warning", "passing"];

/** @returns {Tally} */
export function noTally() {
  return { passing: 0, warning: 0, critical: 0 };
}

/** @param {Tally} tally */
export function total(tally) {
  return tally.passing + tally.warning + tally.critical;
}

/** @param {Tally[]} tallies */
export function worstIn(...tallies) {
  return STATUSES.find((status) => tallies.some((tally) => tally[status])) ?? "passing";
}

/** @param {(Status | undefined)[]} statuses */
export function worst(statuses) {
  return STATUSES.find((status) => statuses.includes(status)) ?? "passing";
}

/**
 * Puts what needs attention first.
 * @template {{status: Status, name: string}} Row
 * @param {Row[]} rows
 */
export function worstFirst(rows) {
  return rows.sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status) || compareNames(a.name, b.name));
}

/**
 * @param {string} node
 * @param {string} id
 */
export function onNode(node, id) {
  return `${node.toLowerCase()}\n${id}`;
}

/**
 * @param {Visit} visit
 * @returns {Feed<Map<string, Check>>}
 */
export function followChecks(visit) {
  return visit.rows("health/state/any", "", (check) => onNode(check.Node, check.CheckID));
}

/**
 * Every service of the namespace. A sidecar counts toward the service that it stands for.
 * @param {Visit} visit
 */
export function followServices(visit) {
  /** @type {Feed<Map<string, Registration>>} */
  const instances = visit.rows("catalog/service/", "", (row) => onNode(row.Node, row.ServiceID));
  const checks = followChecks(visit);
  return { feeds: [instances, checks], summarise: () => summarise(instances.value, checks.value) };
}

/**
 * @param {Map<string, Registration>} instances
 * @param {Map<string, Check>} checks
 */
function summarise(instances, checks) {
  /** @type {Map<string, Status>} */
  const ailing = new Map();
  for (const { Node, ServiceID, Status } of checks.values()) {
    if (Status === "passing") continue;
    const key = onNode(Node, ServiceID);
    ailing.set(key, worst([Status, ailing.get(key)]));
  }
  /** @type {Map<string, Summary>} By folded name. */
  const services = new Map();
  for (const [key, instance] of instances) {
    const behind = instance.ServiceProxy.DestinationServiceName;
    const name = behind ?? instance.ServiceName;
    let service = services.get(name.toLowerCase());
    if (!service) {
      service = { name, kind: "", tags: new Set(), tally: noTally(), sidecars: noTally(), upstreams: [] };
      services.set(name.toLowerCase(), service);
    }
    (behind ? service.sidecars : service.tally)[worst([ailing.get(key), ailing.get(onNode(instance.Node, ""))])]++;
    service.upstreams.push(...(instance.ServiceProxy.Upstreams ?? []));
    if (behind) continue;
    service.kind = instance.ServiceConnect.Native ? "native" : instance.ServiceKind;
    for (const tag of instance.ServiceTags) service.tags.add(tag);
  }
  return services;
}

/**
 * A bar in proportion, and the same in words.
 * @param {Tally} tally
 */
export function healthBar(tally) {
  const present = STATUSES.filter((status) => tally[status]).reverse();
  if (!present.length) return muted("none");
  let x = 0;
  const parts = present.map((status) => {
    x += tally[status];
    return svg("rect", { class: status, x: x - tally[status], width: tally[status], height: 1 });
  });
  const bar = svg("svg", { viewBox: `0 0 ${x} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, parts);
  return html("span", { class: "health" }, bar, present.map((status) => `${tally[status]} ${status}`).join(", "));
}

/** @param {Check[]} checks */
export function checkList(checks) {
  if (!checks.length) return muted("no checks");
  const sorted = worstFirst(checks.map((check) => ({ ...check, status: check.Status, name: check.Name })));
  const items = sorted.map(({ status, name, CheckID, Notes, Output }) =>
    html(
      "li",
      {},
      badge(status, name || CheckID),
      " ",
      muted(Notes || (status !== "passing" && status)),
      output(Output),
    ),
  );
  return html("ul", { class: "checks" }, items);
}
