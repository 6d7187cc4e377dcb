// Edits one key. Every write is a check-and-set on the version that was opened, so it overwrites no one else's.

import { call, may, url } from "../api.js";
import { html, redraw } from "../dom.js";
import { conflictPanel, deleteButton, field, form, row, submitButton, textInput } from "../forms.js";
import { counted, heading, notice } from "../parts.js";
import { address, param } from "../place.js";
import { trail } from "./keys.js";

/** @import { Feed } from "../feeds.js" */
/** @import { Visit } from "../live.js" */
/** @typedef {{Value: string | null, Flags: string, ModifyIndex: number, Session?: string}} Pair */

/** @type {Pair} */
const ABSENT = { Value: null, Flags: "0", ModifyIndex: 0 };
const CONFLICT = "Nothing was written: someone else has changed this key.";

/**
 * @param {Visit} visit
 * @param {string} name is empty for a new key
 */
export function key(visit, name) {
  return name ? editor(visit, name) : [heading("New key", ""), creator()];
}

function creator() {
  const [name, value] = [textInput("key", param("in"), { required: true }), valueInput()];
  const create = async () => {
    const isWritten = await call(url("kv/", name.value, { cas: 0 }), { method: "PUT", body: value.value });
    if (!isWritten) throw new Error("Nothing was written: this key exists already.");
    location.assign(address("key", name.value));
    return undefined;
  };
  return form(create, field("Key", name, "A slash makes a folder."), field("Value", value), row(submitButton("Save")))
    .element;
}

/**
 * @param {Visit} visit
 * @param {string} name
 */
function editor(visit, name) {
  /** @type {Feed<Pair[] | null>} */
  const stored = visit.answer("kv/", name);
  const latest = () => stored.value?.[0] ?? ABSENT;
  const [value, facts] = [valueInput(), html("span")];
  const conflict = conflictPanel(
    () => run(adopt).then(update),
    () => run(() => buildOn(latest())).then(update),
  );
  const save = submitButton("Save");
  const actions = row(
    save,
    deleteButton(() => run(remove)),
  );
  const { element, run } = form(write, conflict.element, field("Value", value), actions);
  let [base, unedited, isWritable] = [ABSENT, "", true];
  /** @type {string | undefined} The reader's own write is no conflict, even if they have typed on since. */
  let sent;

  function adopt() {
    base = latest();
    const text = asText(base);
    value.value = text ?? base.Value ?? "";
    unedited = value.value;
    value.readOnly = save.disabled = text === null || !isWritable;
  }

  /** @param {Pair} pair becomes what the edit is a change of */
  function buildOn(pair) {
    base = pair;
    unedited = asText(pair) ?? "";
  }

  function update() {
    const now = latest();
    if (now.ModifyIndex !== base.ModifyIndex) {
      if (value.value === unedited || value.value === asText(now)) adopt();
      else if (asText(now) === sent) buildOn(now);
    }
    const happened = now === ABSENT ? "deleted this key" : "changed this key to what is below";
    conflict.show(now.ModifyIndex === base.ModifyIndex ? "" : happened, asText(now) ?? now.Value ?? "");
    redraw(facts, describe(now));
  }

  async function write() {
    sent = value.value;
    const target = url("kv/", name, { cas: base.ModifyIndex, flags: base.Flags });
    if (!(await call(target, { method: "PUT", body: sent }))) throw new Error(CONFLICT);
    // The feed may skip this version, if another follows it closely.
    unedited = sent;
    update();
    return "Saved.";
  }

  async function remove() {
    if (!(await call(url("kv/", name, { cas: base.ModifyIndex }), { method: "DELETE" }))) throw new Error(CONFLICT);
    location.assign(address("keys", name.replace(/[^/]*\/?$/, "")));
    return undefined;
  }

  may("key", "write", [{ name }]).then(([verdict]) => {
    isWritable = verdict;
    if (isWritable) return;
    value.readOnly = true;
    actions.replaceWith(notice("neutral", "You may read this key, but not change it."));
  });
  return [heading(trail(name), facts), visit.gated([stored], element, update)];
}

function valueInput() {
  return html("textarea", { name: "value", rows: 16, spellcheck: "false" });
}

/**
 * Null unless a text field would give the same bytes back, which it does not for a carriage return.
 * @param {Pair} pair
 */
function asText({ Value }) {
  const bytes = Uint8Array.from(atob(Value ?? ""), (letter) => letter.charCodeAt(0));
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    return text.includes("\r") ? null : text;
  } catch {
    return null;
  }
}

/** @param {Pair} pair */
function describe(pair) {
  if (pair === ABSENT) return "It does not exist. Saving creates it.";
  const facts = [
    counted(atob(pair.Value ?? "").length, "byte"),
    `changed at index ${pair.ModifyIndex}`,
    pair.Flags !== "0" && `flags ${pair.Flags}`,
    pair.Session && `locked by the session ${pair.Session}`,
    asText(pair) === null && "shown in Base64, since editing it as text would alter it",
  ];
  return facts.filter(Boolean).join(" · ");
}
