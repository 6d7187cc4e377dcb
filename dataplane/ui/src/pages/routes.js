// The services that have routes, splits or subsets, and where one service's calls go.

import { diagram } from "../diagram.js";
import { code, counted, heading, link, muted, section, serviceHeading, tags } from "../parts.js";
import { compareNames, listing, table } from "../table.js";

/** @import { Arrow, Box } from "../diagram.js" */
/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {{Weight?: number, Service?: string, ServiceSubset?: string}} Split */
/** @typedef {{Name: string, Routes?: object[], Splits?: Split[], Subsets?: object, Redirect?: object, Failover?: object}} Entry */
/** @typedef {{Match?: {HTTP?: Record<string, any>}, Destination?: Record<string, unknown>}} Route */
/**
 * @typedef {object} Step
 * @property {{Definition: Route, NextNode: string}[]} [Routes]
 * @property {{Weight?: number, NextNode: string}[]} [Splits]
 * @property {{Target: string, Failover?: {Targets: string[]}}} [Resolver]
 */
/**
 * @typedef {Record<"ID" | "Service" | "Namespace" | "ConnectTimeout", string> &
 *   {ServiceSubset?: string, Datacenter?: string, Peer?: string, Subset?: {Filter?: string}}} Target
 */
/**
 * @typedef {object} Chain
 * @property {string} ServiceName
 * @property {string} Protocol
 * @property {string} StartNode
 * @property {Record<string, Step>} Nodes
 * @property {Record<string, Target>} Targets
 */

/**
 * @param {Visit} visit
 * @param {string} name is empty for the list
 */
export function routes(visit, name) {
  if (!name) return overview(visit);
  /** @type {Feed<{Chain: Chain}>} */
  const answer = visit.answer("discovery-chain/", name);
  return [serviceHeading(name, "routes"), visit.drawn([answer], () => details(answer.value.Chain))];
}

/** @param {Visit} visit */
function overview(visit) {
  /** @type {Feed<Entry[]>[]} */
  const feeds = ["router", "splitter", "resolver"].map((kind) => visit.answer(`config/service-${kind}`));
  const list = listing({
    nouns: "services",
    whenEmpty: "No service that you may see has a router, a splitter or a resolver.",
    words: (/** @type {Entry} */ entry) => [entry.Name],
    columns: {
      Service: (entry) => link("routes", entry.Name),
      Routes: ({ Routes }) => Routes && counted(Routes.length, "route"),
      Split: ({ Splits = [], Name }) =>
        tags(Splits.map((split) => `${split.Weight ?? 0}% ${split.ServiceSubset || split.Service || Name}`)),
      Subsets: (entry) => tags(Object.keys(entry.Subsets ?? {})),
      "Redirect or failover": (entry) => muted(entry.Redirect ? "redirects" : entry.Failover && "fails over"),
    },
  });
  const update = () => {
    const entries = feeds.flatMap((feed) => feed.value);
    const merged = [...Map.groupBy(entries, (entry) => entry.Name.toLowerCase()).values()];
    list.show(merged.map((parts) => Object.assign({}, ...parts)).sort((a, b) => compareNames(a.Name, b.Name)));
  };
  return [heading("Routes", "Where calls are routed, split or redirected"), visit.gated(feeds, list.element, update)];
}

/** @param {Chain} chain */
function details(chain) {
  const written = (chain.Nodes[chain.StartNode].Routes ?? []).map(({ Definition }, place) => ({
    ...Definition,
    place,
  }));
  const routeTable = table(
    written,
    {
      Route: ({ place }) => place + 1,
      When: (route) => conditions(route).join(", and ") || muted("no other route matches"),
      Then: ({ Destination = {} }) =>
        tags(Object.entries(Destination).map(([key, value]) => `${key}: ${JSON.stringify(value)}`)),
    },
    "It has no router, so all its calls go the same way.",
  );
  const targetTable = table(
    Object.values(chain.Targets),
    {
      Service: (target) =>
        target.Peer ? target.Service : link("service", target.Service, undefined, { ns: target.Namespace }),
      Subset: (target) => target.ServiceSubset,
      Filter: (target) => target.Subset?.Filter && code(target.Subset.Filter),
      Where: whereabouts,
      "Connect timeout": (target) => target.ConnectTimeout,
    },
    "It has no targets.",
  );
  return [picture(chain), section("Routes", routeTable), section("Targets", targetTable)];
}

/** @param {Chain} chain */
function picture({ ServiceName, Protocol, StartNode, Nodes, Targets }) {
  /** @type {Box[]} */
  const boxes = [{ id: "start", title: ServiceName, detail: `called over ${Protocol}`, tone: "neutral", isMain: true }];
  /** @type {Arrow[]} */
  const arrows = [];
  /** @type {(from: string, key: string, label?: string) => void} */
  const follow = (from, key, label) => {
    const { Routes = [], Splits = [], Resolver } = Nodes[key];
    if (Resolver) arrows.push({ from, to: Resolver.Target, label, tone: "neutral" });
    for (const split of Splits) follow(from, split.NextNode, `${split.Weight ?? 0}%`);
    for (const [place, { Definition, NextNode }] of Routes.entries()) {
      const [id, detail] = [`route ${place}`, conditions(Definition).join(", ") || "everything else"];
      boxes.push({ id, title: `Route ${place + 1}`, detail, tone: "neutral" });
      arrows.push({ from, to: id, tone: "neutral" });
      follow(id, NextNode);
    }
  };
  follow("start", StartNode);
  for (const { Resolver } of Object.values(Nodes)) {
    for (const to of Resolver?.Failover?.Targets ?? []) {
      arrows.push({ from: Resolver?.Target ?? "", to, label: "failover", tone: "warning", isDashed: true });
    }
  }
  for (const target of Object.values(Targets)) {
    const title = target.ServiceSubset ? `${target.ServiceSubset} of ${target.Service}` : target.Service;
    boxes.push({ id: target.ID, title, detail: whereabouts(target), tone: "neutral" });
  }
  return diagram("Where calls go", boxes, arrows);
}

/** @param {Target} target */
function whereabouts({ Peer, Datacenter }) {
  return Peer ? `at the peer ${Peer}` : `in ${Datacenter}`;
}

/**
 * What a request must be like, in words.
 * @param {Route} route
 * @returns {string[]}
 */
function conditions({ Match }) {
  const { PathExact, PathPrefix, PathRegex, Methods, Header = [], QueryParam = [] } = Match?.HTTP ?? {};
  /** @type {(kind: string) => (test: Record<string, any>) => string} */
  const tested = (kind) => (test) => {
    const verbs = { Exact: "is", Prefix: "starts with", Suffix: "ends with", Contains: "contains", Regex: "matches" };
    const [key, verb] = Object.entries(verbs).find(([key]) => test[key]) ?? [];
    return `${test.Invert ? "not: " : ""}${kind} ${test.Name} ${key ? `${verb} ${test[key]}` : "is present"}`;
  };
  return [
    PathExact && `path is ${PathExact}`,
    PathPrefix && PathPrefix !== "/" && `path starts with ${PathPrefix}`,
    PathRegex && `path matches ${PathRegex}`,
    Methods && `method is ${Methods.join(" or ")}`,
    ...Header.map(tested("header")),
    ...QueryParam.map(tested("parameter")),
  ].filter(Boolean);
}
