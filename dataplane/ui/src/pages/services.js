// Every service, with its health and tags.

import { followServices, healthBar, STATUSES, total, worstFirst, worstIn } from "../catalog.js";
import { html, redraw } from "../dom.js";
import { badge, counted, heading, link, muted, tags } from "../parts.js";
import { address, param } from "../place.js";
import { listing } from "../table.js";

/** @import { Status, Summary } from "../catalog.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {Summary & {status: Status}} Row */

/** @param {Visit} visit */
export function services(visit) {
  const { feeds, summarise } = followServices(visit);
  const [subtitle, tiles] = [html("span"), html("nav", { class: "tiles", "aria-label": "By health" })];
  const list = listing({
    nouns: "services",
    words: (/** @type {Row} */ row) => [row.name, row.status, row.kind, ...row.tags],
    columns: {
      Service: (row) => link("service", row.name),
      Health: (row) => badge(row.status),
      Instances: (row) => healthBar(row.tally),
      Mesh: mesh,
      Tags: (row) => tags([...row.tags].sort()),
    },
  });
  const update = () => {
    const all = [...summarise().values()].map((it) => ({ ...it, status: worstIn(it.tally, it.sidecars) }));
    const having = (/** @type {string} */ status) => all.filter((row) => !status || row.status === status);
    const instances = all.reduce((sum, row) => sum + total(row.tally), 0);
    redraw(subtitle, `${counted(instances, "instance")} of ${counted(all.length, "service")}`);
    redraw(
      tiles,
      ["", ...STATUSES].map((status) => tile(status, having(status).length)),
    );
    list.show(worstFirst(having(param("status"))));
  };
  return [heading("Services", subtitle), visit.gated(feeds, [tiles, list.element], update)];
}

/**
 * @param {string} status is empty for all
 * @param {number} count
 */
function tile(status, count) {
  const attributes = {
    class: `card tile ${count ? status : ""}`,
    href: address("services", "", { status }),
    "aria-current": status === param("status") && "true",
  };
  return html("a", attributes, html("strong", {}, count.toLocaleString("en")), " ", status || "in all");
}

/** @param {Row} row */
function mesh({ kind, sidecars }) {
  const [count, status] = [total(sidecars), worstIn(sidecars)];
  if (status !== "passing") return badge(status, `${sidecars[status]} of ${counted(count, "sidecar")} ${status}`);
  return muted(count ? counted(count, "sidecar") : kind.replace("-", " "));
}
