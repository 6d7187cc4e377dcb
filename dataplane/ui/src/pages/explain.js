// What becomes of one call.

import { html } from "../dom.js";
import { field, form, row, submitButton, textInput } from "../forms.js";
import { verdictBadge } from "../intentions.js";
import { badge, code, endpoint, heading, link, muted, notice, section } from "../parts.js";
import { address, here, param } from "../place.js";
import { table } from "../table.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {Record<"Node" | "ID" | "Address" | "Reason", string> & {Port: number, Serves: boolean, Weight: number}} Candidate */
/** @typedef {{Name: string, InUse: boolean, Allowed: boolean, Reason: string, Instances: Candidate[]}} Target */
/**
 * @typedef {object} Explanation
 * @property {string} Source
 * @property {string} Destination
 * @property {string} Protocol
 * @property {boolean} Allowed
 * @property {{Index: number, Match: string, Path: string} | null} Route
 * @property {{Percent: number, Targets: Target[]}[]} Legs
 * @property {string[]} Notes
 */

const SHOWN_INSTANCES = 100;

/** @param {Visit} visit */
export function explain(visit) {
  const inputs = [
    textInput("source", param("source"), { required: true }),
    textInput("destination", param("destination"), { required: true }),
    textInput("method", param("method"), { placeholder: "GET" }),
    textInput("path", param("path"), { placeholder: "/" }),
  ];
  const headers = html("textarea", { name: "header", rows: 2 }, here().params.getAll("header").join("\n"));
  const question = () => ({
    ...Object.fromEntries(inputs.map((input) => [input.name, input.value.trim()])),
    header: headers.value.split("\n").map((line) => line.trim()),
  });
  const asking = form(
    () => location.assign(address("explain", "", question())),
    row(["From", "To", "Method", "Path"].map((label, place) => field(label, inputs[place]))),
    field("Headers", headers, "One to a line, as NAME: VALUE. They become part of this page's link."),
    row(submitButton("Explain")),
  );
  const page = [heading("Explain", "Follow one call through its routes and intentions"), asking.element];
  if (!param("source") || !param("destination")) return page;
  /** @type {Feed<Explanation>} */
  const answer = visit.polled("mesh/explain", question());
  return [...page, visit.drawn([answer], () => story(answer.value))];
}

/** @param {Explanation} explanation */
function story({ Source, Destination, Protocol, Allowed, Route, Legs, Notes }) {
  const verdict = html(
    "strong",
    {},
    `${Source} → ${Destination} over ${Protocol} is ${Allowed ? "allowed" : "denied"}.`,
  );
  const route = Route && ` It takes route ${Route.Index + 1} (${Route.Match}), and arrives as ${Route.Path}.`;
  return [
    notice(Allowed ? "passing" : "critical", verdict, route),
    Notes.map((note) => notice("warning", note)),
    Legs.flatMap(({ Percent, Targets }) =>
      Targets.map((it, place) => target(it, place ? "Failing over" : `${Percent}% go`)),
    ),
  ];
}

/**
 * @param {Target} target
 * @param {string} share
 */
function target({ Name, InUse, Allowed, Reason, Instances }, share) {
  const instances = table(
    Instances.slice(0, SHOWN_INSTANCES),
    {
      Instance: (it) => it.ID,
      Node: (it) => link("node", it.Node),
      Address: (it) => code(endpoint(it.Address, it.Port)),
      Outcome: (it) =>
        it.Serves ? badge("passing", `serves, with weight ${it.Weight}`) : muted(`left out: ${it.Reason}`),
    },
    "It has no instances.",
  );
  const ruling = html(
    "p",
    {},
    verdictBadge(Allowed ? "allow" : "deny"),
    ` by ${Reason}`,
    !InUse && muted(" (not in use now)"),
  );
  const more = Instances.length > SHOWN_INSTANCES && muted(`and ${Instances.length - SHOWN_INSTANCES} more`);
  return section(`${share} to ${Name}`, ruling, instances, more);
}
