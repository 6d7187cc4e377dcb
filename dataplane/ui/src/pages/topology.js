// Who calls whom, and what the intentions say to each call.

import { may } from "../api.js";
import { followServices, total, worstIn } from "../catalog.js";
import { diagram } from "../diagram.js";
import { html, redraw } from "../dom.js";
import {
  defaultVerdict,
  ends,
  governing,
  hasAcls,
  isFromHere,
  spelt,
  VERDICTS,
  verdictBadge,
  verdictOf,
} from "../intentions.js";
import { empty, heading, link, muted, serviceHeading } from "../parts.js";
import { address, namespace } from "../place.js";
import { compareNames, listing } from "../table.js";

/** @import { Summary, Upstream } from "../catalog.js" */
/** @import { Box } from "../diagram.js" */
/** @import { Feed } from "../feeds.js" */
/** @import { Intention, Party, Verdict } from "../intentions.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {Party & {id: string, label: string, isElsewhere: boolean}} End */
/** @typedef {{from: End, to: End, isUpstream: boolean}} Call */

/** A larger picture cannot be read. */
const DRAWN_CALLS = 60;
const QUESTIONS_AT_ONCE = 64;

/**
 * @param {Visit} visit
 * @param {string} name is empty for the whole namespace
 */
export function topology(visit, name) {
  const { feeds, summarise } = followServices(visit);
  /** @type {Feed<Intention[]>} */
  const intentions = visit.answer("connect/intentions", "", { ns: "*" });
  const judge = judgeBy(intentions, visit);
  const picture = html("div", { class: "stack" });
  const list = listing({
    nouns: "calls",
    whenEmpty: "A call is shown once a sidecar names an upstream, or an intention names both of its ends.",
    words: (/** @type {Call} */ call) => [call.from.label, call.to.label],
    columns: {
      From: (call) => endLink(call.from),
      To: (call) => endLink(call.to),
      Verdict: (call) => verdictBadge(judge(call).verdict),
      "Decided by": (call) => judge(call).ground,
      "Known from": (call) => muted(call.isUpstream ? "an upstream" : "an intention alone"),
      Details: ({ from, to }) =>
        !to.isElsewhere && link("explain", "", "Explain", { source: from.label, destination: to.label }),
    },
  });
  const update = () => {
    const [services, main] = [summarise(), end({ name, ns: namespace() })];
    const all = callsAmong(services, intentions.value);
    const calls = name ? all.filter(({ from, to }) => from.id === main.id || to.id === main.id) : all;
    const drawn = name || calls.length <= DRAWN_CALLS ? calls.slice(0, DRAWN_CALLS) : [];
    const parties = new Map(drawn.flatMap(({ from, to }) => [from, to]).map((party) => [party.id, party]));
    const boxes = [...parties.values()].map((party) => box(party, services.get(party.id), party.id === main.id));
    const arrows = drawn.map((call) => {
      const { verdict } = judge(call);
      const { tone, text } = VERDICTS[verdict];
      const [label, hint] = [verdict === "allow" ? "" : text, `${call.from.label} → ${call.to.label}: ${text}`];
      return { from: call.from.id, to: call.to.id, tone, label, hint, isDashed: !call.isUpstream };
    });
    const excuse = name ? `The first ${DRAWN_CALLS} calls are drawn.` : "These are too many to draw: choose a service.";
    redraw(
      picture,
      drawn.length > 0 && [diagram("Calls", boxes, arrows), legend()],
      drawn.length < calls.length && empty(excuse),
    );
    list.show(calls);
  };
  return [
    name ? serviceHeading(name, "topology") : heading("Topology", "Who calls whom, and what the intentions allow"),
    visit.gated([...feeds, intentions], [picture, list.element], update),
  ];
}

/**
 * A token that may not read a callee's intentions is not told a verdict, which could only be a guess.
 * @param {Feed<Intention[]>} intentions
 * @param {Visit} visit
 */
function judgeBy(intentions, visit) {
  /** @type {Map<string, boolean>} */
  const readable = new Map();
  /** @type {End[]} */
  const unasked = [];
  const ask = async () => {
    const batch = unasked.splice(0, QUESTIONS_AT_ONCE);
    if (unasked.length) queueMicrotask(ask);
    for (const [place, verdict] of (await may("intention", "read", batch)).entries())
      readable.set(batch[place].id, verdict);
    visit.touch(intentions);
  };
  /** @type {(call: Call) => {verdict: Verdict, ground: HTMLElement}} */
  return ({ from, to }) => {
    if (!to.isElsewhere && !readable.has(to.id)) {
      const mustAsk = hasAcls(intentions.headers);
      readable.set(to.id, !mustAsk);
      if (mustAsk && unasked.push(to) === 1) queueMicrotask(ask);
    }
    if (!readable.get(to.id)) return { verdict: "unknown", ground: muted("intentions that you cannot see") };
    const found = governing(intentions.value, from, to);
    if (!found) return { verdict: defaultVerdict(intentions.headers), ground: muted("the default") };
    const named = ends(found);
    return {
      verdict: verdictOf(found),
      ground: link("intention", "", `${named.source} → ${named.destination}`, named),
    };
  };
}

/**
 * @param {Map<string, Summary>} services
 * @param {Intention[]} intentions
 */
function callsAmong(services, intentions) {
  const ns = namespace();
  /** @type {Map<string, Call>} */
  const calls = new Map();
  /** @type {(from: End, to: End, isUpstream: boolean) => unknown} */
  const add = (from, to, isUpstream) => calls.set(`${from.id}\n${to.id}`, { from, to, isUpstream });
  for (const it of intentions) {
    const parties = [
      { name: it.SourceName, ns: it.SourceNS },
      { name: it.DestinationName, ns: it.DestinationNS },
    ];
    const isRelevant = parties.every((party) => party.name !== "*") && parties.some((party) => party.ns === ns);
    if (isRelevant && isFromHere(it)) add(end(parties[0]), end(parties[1]), false);
  }
  for (const { name, upstreams } of services.values()) {
    const from = end({ name, ns });
    for (const upstream of upstreams) if (upstream.DestinationName !== "*") add(from, callee(upstream, ns), true);
  }
  return [...calls].sort(([a], [b]) => compareNames(a, b)).map(([, call]) => call);
}

/**
 * @param {Upstream} upstream
 * @param {string} home
 */
function callee(
  { DestinationType, DestinationName, DestinationNamespace, DestinationPartition, DestinationPeer },
  home,
) {
  const partition = DestinationPartition === "default" ? "" : DestinationPartition;
  const place =
    DestinationType === "prepared_query" ? "query" : DestinationPeer ? `peer:${DestinationPeer}` : partition;
  return end({ name: DestinationName, ns: DestinationNamespace || home }, place);
}

/**
 * @param {Party} party
 * @returns {End}
 */
function end(party, elsewhere = "") {
  const label = elsewhere ? `${party.name} (${elsewhere})` : spelt(party);
  return { ...party, id: label.toLowerCase(), label, isElsewhere: Boolean(elsewhere) };
}

/** @param {End} party */
function endLink({ name, ns, label, isElsewhere }) {
  return isElsewhere ? label : link("topology", name, label, { ns });
}

/**
 * @param {End} party
 * @param {Summary | undefined} service
 * @param {boolean} isMain
 * @returns {Box}
 */
function box({ id, label, name, ns, isElsewhere }, service, isMain) {
  const href = isElsewhere ? undefined : address(isMain ? "service" : "topology", name, { ns });
  const detail = service ? `${service.tally.passing} of ${total(service.tally)} passing` : "no instances here";
  return {
    id,
    title: label,
    detail,
    href,
    isMain,
    tone: service ? worstIn(service.tally, service.sidecars) : "neutral",
  };
}

function legend() {
  const verdicts = Object.values(VERDICTS).map(({ tone, text }) => html("span", { class: tone }, text));
  return html(
    "p",
    { class: "legend" },
    verdicts,
    html("span", { class: "neutral dashed" }, "an intention, but no upstream"),
  );
}
