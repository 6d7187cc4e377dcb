// The intentions toward this namespace, in the order in which they are tried.

import { html, redraw } from "../dom.js";
import { defaultVerdict, ends, VERDICTS, verdictBadge, verdictOf } from "../intentions.js";
import { heading, link, muted } from "../parts.js";
import { address } from "../place.js";
import { listing } from "../table.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Intention } from "../intentions.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {Intention & {source: string, destination: string}} Row */

/** @param {Visit} visit */
export function intentions(visit) {
  /** @type {Feed<Intention[]>} */
  const all = visit.answer("connect/intentions");
  const subtitle = html("span");
  const list = listing({
    nouns: "intentions",
    words: (/** @type {Row} */ it) => [it.source, it.destination, VERDICTS[verdictOf(it)].text, it.Description],
    columns: {
      Call: ({ source, destination }) => link("intention", "", `${source} → ${destination}`, { source, destination }),
      Verdict: (it) => verdictBadge(verdictOf(it)),
      Precedence: (it) => it.Precedence,
      Description: (it) => muted(it.Description),
    },
  });
  const update = () => {
    redraw(
      subtitle,
      `The first that fits decides. With none, a call is ${VERDICTS[defaultVerdict(all.headers)].text}.`,
    );
    list.show(all.value.map((it) => ({ ...it, ...ends(it) })));
  };
  const create = html("a", { class: "button primary", href: address("intention") }, "New intention");
  return [heading("Intentions", subtitle, create), visit.gated([all], list.element, update)];
}
