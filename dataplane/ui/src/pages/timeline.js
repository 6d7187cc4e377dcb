// What has changed, newest first.

import { html, redraw } from "../dom.js";
import { field, form, row, submitButton, textInput } from "../forms.js";
import { badge, heading, link, muted, notice, output, serviceHeading } from "../parts.js";
import { address, param } from "../place.js";
import { listing } from "../table.js";
import { local, moment } from "../time.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/**
 * @typedef {{Time: string, Kind: "health" | "service" | "node" | "config"} & Partial<Record<
 *   "Node" | "ServiceName" | "ServiceID" | "CheckID" | "EntryKind" | "Name" | "From" | "To" | "Output", string>>} Change
 */

const LIMIT = 500;

/**
 * @param {Visit} visit
 * @param {string} service is empty for all
 */
export function timeline(visit, service) {
  const narrowed = { service, node: param("node"), since: param("since"), until: param("until") };
  /** @type {Feed<Change[]>} */
  const changes = visit.answer("timeline", "", { ...narrowed, limit: LIMIT });
  const shortfall = html("div", { class: "outcome" });
  const list = listing({
    nouns: "changes",
    words: (/** @type {Change} */ change) => Object.values(change),
    columns: {
      Time: (change) => moment(change.Time),
      What: subject,
      Node: ({ Node }) => Node && link("node", Node),
      Change: outcome,
    },
  });
  const update = () => {
    const isCut = changes.value.length >= LIMIT;
    redraw(shortfall, isCut && notice("neutral", `These are the latest ${LIMIT}. Set “Until” to see earlier ones.`));
    list.show(changes.value);
  };
  return [
    service
      ? serviceHeading(service, "timeline")
      : heading("Timeline", "Changes to health, registrations and config entries"),
    filters(narrowed),
    visit.gated([changes], [shortfall, list.element], update),
  ];
}

/** @param {Record<"service" | "node" | "since" | "until", string>} narrowed */
function filters(narrowed) {
  const [service, node] = [textInput("service", narrowed.service), textInput("node", narrowed.node)];
  const timeInput = { type: "datetime-local", step: 1 };
  const [since, until] = [
    textInput("since", local(narrowed.since), timeInput),
    textInput("until", local(narrowed.until), timeInput),
  ];
  const exact = (/** @type {HTMLInputElement} */ input) => new Date(input.value).toJSON() ?? "";
  const apply = () =>
    location.assign(
      address("timeline", service.value.trim(), { node: node.value.trim(), since: exact(since), until: exact(until) }),
    );
  const fields = [field("Service", service), field("Node", node), field("Since", since), field("Until", until)];
  return form(apply, row(fields, submitButton("Filter"))).element;
}

/** @param {Change} change */
function subject({ Kind, ServiceName, ServiceID, CheckID, EntryKind, Name }) {
  const what = { health: `check ${CheckID}`, service: `instance ${ServiceID}`, node: "", config: EntryKind }[Kind];
  const owner = ServiceName && ServiceName !== "*" ? link("service", ServiceName) : (Name ?? "The node");
  return [owner, html("div", {}, muted(what))];
}

/** @param {Change} change */
function outcome({ Kind, From, To, Output = "" }) {
  if (Kind === "health") return [status(From), muted(" → "), status(To), output(Output)];
  if (From === To) return "changed";
  return To === "absent" ? "removed" : Kind === "config" ? "created" : To;
}

function status(word = "no check") {
  return badge(word === "passing" || word === "warning" || word === "critical" ? word : "neutral", word);
}
