// Creates, edits or deletes one intention. Every write is a check-and-set, so it overwrites no one else's.

import { call, may, Refusal, url } from "../api.js";
import { html } from "../dom.js";
import { conflictPanel, deleteButton, field, form, row, submitButton, textInput } from "../forms.js";
import { VERDICTS, verdictOf } from "../intentions.js";
import { heading, notice } from "../parts.js";
import { address, param } from "../place.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Intention, Verdict } from "../intentions.js" */
/** @import { Visit } from "../live.js" */

const ROUTE = "connect/intentions/exact";
/** @type {Verdict[]} */
const CHOICES = ["allow", "deny", "request"];
const EXAMPLE = [{ Action: "allow", HTTP: { PathPrefix: "/", Methods: ["GET"] } }];
/** A destination's intentions share one version, so a write starts over if it was another of them that changed. */
const ATTEMPTS = 5;

/** @param {Visit} visit */
export function intention(visit) {
  const ends = { source: param("source"), destination: param("destination") };
  if (!ends.source || !ends.destination) return [heading("New intention", ""), editor(ends, () => null).element];
  /** @type {Feed<Intention | null>} */
  const stored = visit.answer(ROUTE, "", ends);
  const { element, update } = editor(ends, () => stored.value);
  return [heading(`${ends.source} → ${ends.destination}`, "An intention"), visit.gated([stored], element, update)];
}

/**
 * @param {{source: string, destination: string}} ends
 * @param {() => Intention | null} latest
 */
function editor(ends, latest) {
  const [source, destination] = Object.entries(ends).map(([name, value]) => textInput(name, value, { required: true }));
  const terms = termInputs();
  const conflict = conflictPanel(
    () => run(adopt).then(update),
    () => run(buildOnLatest).then(update),
  );
  const remove = deleteButton(() => run(() => write({ method: "DELETE" })));
  const actions = row(submitButton("Save"), remove);
  const readOnly = notice("neutral", "You may read this intention, but not change it.");
  const { element, run } = form(
    () => write({ method: "PUT", body: JSON.stringify({ ...terms.read(), Meta: base?.Meta }) }),
    conflict.element,
    row(field("From", source, "A service, or * for any"), field("To", destination, "A service, or * for any")),
    terms.fields,
    actions,
  );
  /** @type {Intention | null} What the edit is a change of. */
  let base = null;

  function buildOnLatest() {
    base = latest();
    remove.hidden = !base;
    source.readOnly = destination.readOnly = Boolean(base);
    if (!base) return;
    [source.value, destination.value] = [ends.source, ends.destination];
    may("intention", "write", [{ name: base.DestinationName, ns: base.DestinationNS }]).then(([isWritable]) => {
      if (!isWritable) actions.replaceWith(readOnly);
    });
  }

  function adopt() {
    buildOnLatest();
    terms.show(base);
  }

  function update() {
    const now = latest();
    // A deletion is never adopted unasked, since an empty form would allow the call.
    if (now && !terms.isEdited() && termsOf(now) !== termsOf(base)) adopt();
    const happened = now ? "changed this intention to what is below" : "deleted this intention";
    conflict.show(termsOf(now) === termsOf(base) ? "" : happened, termsOf(now));
  }

  /** @param {RequestInit} request */
  async function write(request) {
    const named = { source: source.value.trim(), destination: destination.value.trim() };
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      /** @type {Intention | null} */
      const now = await call(url(ROUTE, "", named)).catch((error) => {
        if (error instanceof Refusal && error.status === 404) return null;
        throw error;
      });
      if (termsOf(now) !== termsOf(base)) break;
      if (await call(url(ROUTE, "", { ...named, cas: now?.ModifyIndex ?? 0 }), request)) {
        location.assign(address("intentions"));
        return undefined;
      }
    }
    const cause = base ? "someone else has changed this intention" : "there is one between these two already";
    throw new Error(`Nothing was written: ${cause}.`);
  }

  adopt();
  return { element, update };
}

/** The inputs for what an intention says of its two ends. */
function termInputs() {
  const options = CHOICES.map((value) => html("option", { value }, VERDICTS[value].text));
  const [verdict, description] = [html("select", { name: "verdict" }, options), textInput("description", "")];
  const permissions = html("textarea", { name: "permissions", rows: 12, spellcheck: "false" });
  const permissionsField = field("Permissions", permissions, "As JSON. The first that matches a request decides.");
  const showPermissions = () => permissionsField.toggleAttribute("hidden", verdict.value !== "request");
  const typed = () => JSON.stringify([verdict.value, description.value, permissions.value]);
  let unedited = "";
  verdict.addEventListener("change", showPermissions);
  return {
    fields: [row(field("Calls are", verdict), field("Description", description)), permissionsField],
    isEdited: () => typed() !== unedited,
    /** @param {Intention | null} intention */
    show(intention) {
      verdict.value = intention ? verdictOf(intention) : "allow";
      description.value = intention?.Description ?? "";
      permissions.value = JSON.stringify(intention?.Permissions ?? EXAMPLE, null, 2);
      unedited = typed();
      showPermissions();
    },
    read() {
      const isByRequest = verdict.value === "request";
      const ruling = isByRequest ? { Permissions: JSON.parse(permissions.value) } : { Action: verdict.value };
      return { ...ruling, Description: description.value };
    },
  };
}

/** @param {Intention | null} intention */
function termsOf(intention) {
  if (!intention) return "";
  const { Action, Permissions, Description, Meta } = intention;
  return JSON.stringify({ Action, Permissions, Description, Meta }, null, 2);
}
