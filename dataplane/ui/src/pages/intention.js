// Creates, edits or deletes one intention.

import { call, may, Refusal, url } from "../api.js";
import { html } from "../dom.js";
import { deleteButton, field, form, row, submitButton, textInput } from "../forms.js";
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

/** @param {Visit} visit */
export function intention(visit) {
  const ends = { source: param("source"), destination: param("destination") };
  if (!ends.source || !ends.destination) return [heading("New intention", ""), editor(ends, null)];
  /** @type {Feed<Intention | null>} */
  const stored = visit.answer(ROUTE, "", ends);
  const holder = html("div");
  const open = () => holder.firstChild ?? holder.append(editor(ends, stored.value));
  return [heading(`${ends.source} → ${ends.destination}`, "An intention"), visit.gated([stored], holder, open)];
}

/**
 * @param {{source: string, destination: string}} ends
 * @param {Intention | null} opened
 */
function editor(ends, opened) {
  const [source, destination] = Object.entries(ends).map(([name, value]) =>
    textInput(name, value, { required: true, readonly: Boolean(opened) }),
  );
  const verdict = html(
    "select",
    { name: "verdict" },
    CHOICES.map((value) => html("option", { value }, VERDICTS[value].text)),
  );
  const description = textInput("description", opened?.Description ?? "");
  const rules = JSON.stringify(opened?.Permissions ?? EXAMPLE, null, 2);
  const permissions = html("textarea", { name: "permissions", rows: 12, spellcheck: "false" }, rules);
  const permissionsField = field("Permissions", permissions, "As JSON. The first that matches a request decides.");
  const target = () => url(ROUTE, "", { source: source.value.trim(), destination: destination.value.trim() });

  // The route has no `cas`, so this leaves a moment in which another's change would be lost.
  async function requireUnchanged() {
    const now = await call(target()).catch((error) => {
      if (error instanceof Refusal && error.status === 404) return null;
      throw error;
    });
    if (terms(now) === terms(opened)) return;
    throw new Error(
      opened ? "Someone has changed this intention: reload the page." : "There is one between these two already.",
    );
  }

  /** @param {RequestInit} request */
  async function write(request) {
    await requireUnchanged();
    await call(target(), request);
    location.assign(address("intentions"));
    return undefined;
  }

  function save() {
    const ruling =
      verdict.value === "request" ? { Permissions: JSON.parse(permissions.value) } : { Action: verdict.value };
    return write({
      method: "PUT",
      body: JSON.stringify({ ...ruling, Description: description.value, Meta: opened?.Meta }),
    });
  }

  const actions = row(submitButton("Save"), opened && deleteButton(() => run(() => write({ method: "DELETE" }))));
  const { element, run } = form(
    save,
    row(field("From", source, "A service, or * for any"), field("To", destination, "A service, or * for any")),
    row(field("Calls are", verdict), field("Description", description)),
    permissionsField,
    actions,
  );
  const showPermissions = () => permissionsField.toggleAttribute("hidden", verdict.value !== "request");
  verdict.value = opened ? verdictOf(opened) : "allow";
  verdict.addEventListener("change", showPermissions);
  showPermissions();
  if (opened) {
    may("intention", "write", [{ name: opened.DestinationName }]).then(([isWritable]) => {
      if (!isWritable) actions.replaceWith(notice("neutral", "You may read this intention, but not change it."));
    });
  }
  return element;
}

/** @param {Intention | null} intention */
function terms(intention) {
  return intention && JSON.stringify([intention.Action, intention.Permissions, intention.Description, intention.Meta]);
}
