// Intentions as the API shows them, and which of them governs a call.

import { badge } from "./parts.js";
import { namespace } from "./place.js";

/** @import { Tone } from "./parts.js" */

/**
 * @typedef {object} Intention
 * @property {string} SourceName
 * @property {string} SourceNS
 * @property {string} [SourcePartition]
 * @property {string} [SourcePeer]
 * @property {string} [SourceSamenessGroup]
 * @property {string} DestinationName
 * @property {string} DestinationNS
 * @property {string} [DestinationPartition]
 * @property {"allow" | "deny"} [Action]
 * @property {object[]} [Permissions]
 * @property {string} [Description]
 * @property {Record<string, string>} [Meta]
 * @property {number} Precedence
 * @property {number} ModifyIndex
 */
/** @typedef {{name: string, ns: string}} Party */
/** @typedef {keyof typeof VERDICTS} Verdict */

const DEFAULT_POLICY = "X-Consul-Default-ACL-Policy";

/** @satisfies {Record<string, {tone: Tone, text: string}>} */
export const VERDICTS = {
  allow: { tone: "passing", text: "allowed" },
  deny: { tone: "critical", text: "denied" },
  request: { tone: "warning", text: "by request" },
  unknown: { tone: "neutral", text: "not known here" },
};

/** @param {Verdict} verdict */
export function verdictBadge(verdict) {
  return badge(VERDICTS[verdict].tone, VERDICTS[verdict].text);
}

/**
 * @param {Intention} intention
 * @returns {Verdict}
 */
export function verdictOf(intention) {
  return intention.Action ?? "request";
}

/** @param {Headers} headers of any read */
export function hasAcls(headers) {
  return headers.has(DEFAULT_POLICY);
}

/**
 * What happens where no intention applies.
 * @param {Headers} headers
 * @returns {Verdict}
 */
export function defaultVerdict(headers) {
  return headers.get(DEFAULT_POLICY) === "deny" ? "deny" : "allow";
}

/**
 * As the API spells it, from the reader's namespace.
 * @param {Party} party
 */
export function spelt({ name, ns }) {
  return ns === namespace() ? name : `${ns}/${name}`;
}

/** @param {Intention} intention */
export function isFromHere({ SourcePeer, SourceSamenessGroup, SourcePartition, DestinationPartition }) {
  return !SourcePeer && !SourceSamenessGroup && (SourcePartition ?? "default") === (DestinationPartition ?? "default");
}

/**
 * Both ends, as the API spells them.
 * @param {Intention} intention
 */
export function ends(intention) {
  const { SourceName: name, SourceNS: ns, SourcePeer, SourceSamenessGroup, SourcePartition = "default" } = intention;
  const abroad = SourcePeer ? `peer:${SourcePeer}` : SourceSamenessGroup && `sameness-group:${SourceSamenessGroup}`;
  return {
    source: isFromHere(intention) ? spelt({ name, ns }) : `${abroad || SourcePartition}/${ns}/${name}`,
    destination: spelt({ name: intention.DestinationName, ns: intention.DestinationNS }),
  };
}

/**
 * @param {Intention[]} intentions by precedence, as the API lists them
 * @param {Party} source
 * @param {Party} destination
 */
export function governing(intentions, source, destination) {
  /** @type {(pattern: string, name: string) => boolean} */
  const covers = (pattern, name) => pattern === "*" || pattern.toLowerCase() === name.toLowerCase();
  return intentions.find(
    (it) =>
      covers(it.DestinationName, destination.name) &&
      covers(it.DestinationNS, destination.ns) &&
      covers(it.SourceName, source.name) &&
      covers(it.SourceNS, source.ns) &&
      isFromHere(it),
  );
}
