// The servers, the peers, and when certificates expire.

import { badge, code, counted, heading, muted, notice, section, tags } from "../parts.js";
import { compareNames, table } from "../table.js";
import { moment, span } from "../time.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/**
 * @typedef {Record<"Name" | "Address" | "Version" | "Status" | "NodeStatus", string> &
 *   {Healthy: boolean, LastContact: string | null, LastIndex: number}} Server
 */
/**
 * @typedef {object} Peering
 * @property {string} Name
 * @property {string} State
 * @property {{Datacenter: string}} Remote
 * @property {{ImportedServices?: string[] | null, ExportedServices?: string[] | null}} StreamStatus
 */
/** @typedef {{name: string, secondsLeft: number, warnBelow: number}} Expiry */

const HOUR = 3600;
/** @type {Record<string, string>} By their gauges. These are renewed long before they have an hour left. */
const OWN_CERTIFICATES = {
  "legation.link.certificate_expiry_seconds": "This dataplane's, on its link to the servers",
  "legation.mesh.leaf.expiry_seconds": "The first of this dataplane's leaves to expire",
};

/** @param {Visit} visit */
export function cluster(visit) {
  return [
    heading("Cluster", "Servers, peers and certificates"),
    section("Servers", servers(visit)),
    section("Peers", peers(visit)),
    section("The mesh's roots", roots(visit)),
    section("This dataplane's certificates", ownCertificates(visit)),
  ];
}

/** @param {Visit} visit */
function servers(visit) {
  /** @type {Feed<{Healthy: boolean, FailureTolerance: number, Servers: Record<string, Server>}>} */
  const state = visit.polled("operator/autopilot/state");
  return visit.drawn([state], () => {
    const { Healthy, FailureTolerance, Servers } = state.value;
    const margin = FailureTolerance
      ? `It would outlast the loss of ${counted(FailureTolerance, "server")}.`
      : "It has no server to spare.";
    const list = table(
      Object.values(Servers).sort((a, b) => compareNames(a.Name, b.Name)),
      {
        Server: (it) => it.Name,
        Health: (it) => (it.Healthy ? badge("passing", "healthy") : badge("critical", `unhealthy, ${it.NodeStatus}`)),
        Role: (it) => it.Status,
        Address: (it) => code(it.Address),
        Version: (it) => it.Version,
        "Last contact": (it) => it.LastContact ?? muted("never"),
        "Last index": (it) => it.LastIndex,
      },
      "No server is known.",
    );
    return [
      notice(Healthy ? "passing" : "critical", `The cluster is ${Healthy ? "healthy" : "unhealthy"}. ${margin}`),
      list,
    ];
  });
}

/** @param {Visit} visit */
function peers(visit) {
  /** @type {Feed<Peering[]>} */
  const peerings = visit.polled("peerings", { stale: "true" });
  return visit.drawn([peerings], () =>
    table(
      peerings.value,
      {
        Peer: (it) => it.Name,
        State: ({ State }) =>
          badge(State === "ACTIVE" ? "passing" : State === "FAILING" ? "critical" : "neutral", State.toLowerCase()),
        Datacenter: (it) => it.Remote.Datacenter,
        Imported: (it) => tags(it.StreamStatus.ImportedServices ?? []),
        Exported: (it) => tags(it.StreamStatus.ExportedServices ?? []),
      },
      "There are no peers that you may see.",
    ),
  );
}

/** @param {Visit} visit */
function roots(visit) {
  /** @type {Feed<{Roots: {Name: string, Active: boolean, NotAfter: string}[]}>} */
  const answer = visit.answer("connect/ca/roots");
  return visit.drawn([answer], () =>
    expiries(
      answer.value.Roots.map(({ Name, Active, NotAfter }) => ({
        name: `${Name} (${Active ? "active" : "still trusted"})`,
        secondsLeft: (Date.parse(NotAfter) - Date.now()) / 1000,
        warnBelow: Active ? 30 * 24 * HOUR : 0,
      })),
    ),
  );
}

/** @param {Visit} visit */
function ownCertificates(visit) {
  /** @type {Feed<{Gauges: {Name: string, Value: number}[]}>} */
  const metrics = visit.polled("agent/metrics");
  return visit.drawn([metrics], () => {
    const gauges = metrics.value.Gauges.filter((gauge) => gauge.Name in OWN_CERTIFICATES);
    return expiries(
      gauges.map(({ Name, Value }) => ({ name: OWN_CERTIFICATES[Name], secondsLeft: Value, warnBelow: HOUR })),
    );
  });
}

/** @param {Expiry[]} certificates */
function expiries(certificates) {
  return table(
    certificates,
    {
      Certificate: (it) => it.name,
      "Time left": ({ secondsLeft, warnBelow }) =>
        secondsLeft > 0
          ? badge(secondsLeft < warnBelow ? "warning" : "passing", span(secondsLeft))
          : badge("critical", "expired"),
      Expires: ({ secondsLeft }) => secondsLeft > 0 && moment(Date.now() + secondsLeft * 1000),
    },
    "There are none.",
  );
}
