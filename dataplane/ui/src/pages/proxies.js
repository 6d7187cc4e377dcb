// How far each proxy's Envoy is from what is stored.

import { html, redraw } from "../dom.js";
import { badge, heading, link, muted, notice, output } from "../parts.js";
import { compareNames, listing } from "../table.js";
import { moment } from "../time.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/** @import { Tone } from "../parts.js" */
/**
 * @typedef {Record<"Node" | "ID" | "Service" | "State" | "Reason" | "Lag", string> &
 *   {Namespace?: string, LastRejection: {Reason: string, Time: string} | null}} Standing
 */

/** @type {Record<string, Tone>} From the worst. */
const TONES = {
  rejected: "critical",
  unreachable: "critical",
  behind: "warning",
  "no-envoy": "neutral",
  current: "passing",
};
/** Each round asks every proxy's dataplane. */
const INTERVAL_MS = 10_000;

/** @param {Visit} visit */
export function proxies(visit) {
  /** @type {Feed<Standing[]>} */
  const standings = visit.polled("mesh/proxies", {}, INTERVAL_MS);
  const shortfall = html("div", { class: "outcome" });
  const list = listing({
    nouns: "proxies",
    words: (/** @type {Standing} */ proxy) => [proxy.ID, proxy.Service, proxy.Node, proxy.State],
    columns: {
      Service: (proxy) => [
        link("service", proxy.Service, undefined, { ns: proxy.Namespace }),
        html("div", {}, muted(proxy.ID)),
      ],
      Node: (proxy) => link("node", proxy.Node),
      State: ({ State, Reason, LastRejection }) => [
        badge(TONES[State] ?? "neutral", State),
        Reason !== LastRejection?.Reason && html("div", {}, muted(Reason)),
      ],
      Lag: (proxy) => (proxy.Lag === "0s" ? muted(proxy.State === "current" ? "none" : "not known") : proxy.Lag),
      "Last rejection": ({ LastRejection: it }) => (it ? [moment(it.Time), output(it.Reason)] : muted("none")),
    },
  });
  const update = () => {
    const rank = (/** @type {Standing} */ proxy) => Object.keys(TONES).indexOf(proxy.State);
    const isCut = standings.headers.get("Warning")?.includes("proxies fit");
    redraw(
      shortfall,
      isCut && notice("warning", "There are more proxies than one answer holds, so some are left out."),
    );
    list.show(standings.value.sort((a, b) => rank(a) - rank(b) || compareNames(a.ID, b.ID)));
  };
  return [
    heading("Proxies", "Whether each Envoy has accepted all that is stored"),
    visit.gated([standings], [shortfall, list.element], update),
  ];
}
