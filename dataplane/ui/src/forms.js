// Forms, and what they say of their outcome.

import { reason } from "./api.js";
import { html, redraw } from "./dom.js";
import { notice, output } from "./parts.js";

/** @import { Content } from "./dom.js" */

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control, hint = "") {
  return html("label", { class: "field" }, html("span", {}, label), control, hint && html("small", {}, hint));
}

/**
 * @param {string} name
 * @param {string} value
 */
export function textInput(name, value, attributes = {}) {
  return html("input", { name, value, spellcheck: "false", autocomplete: "off", ...attributes });
}

/** @param {Content[]} content */
export function row(...content) {
  return html("div", { class: "fields" }, ...content);
}

/** @param {string} text */
export function submitButton(text) {
  return html("button", { type: "submit", class: "primary" }, text);
}

/**
 * A form that runs one action at a time. An action throws why it failed, or may return a word on its success.
 * @param {() => Promise<string | undefined> | void} submit
 * @param {Content[]} content
 */
export function form(submit, ...content) {
  const outcome = html("div", { class: "outcome" });
  const element = html("form", { class: "card stack" }, ...content, outcome);
  /** @param {typeof submit} action */
  async function run(action) {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    redraw(outcome);
    try {
      const success = await action();
      if (success) redraw(outcome, notice("passing", success));
    } catch (error) {
      redraw(outcome, notice("critical", reason(error)));
    }
    element.ariaBusy = null;
  }
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    run(submit);
  });
  return { element, run };
}

/**
 * It acts on the second press.
 * @param {() => void} remove
 */
export function deleteButton(remove) {
  const button = html("button", { type: "button", class: "danger" }, "Delete");
  button.addEventListener("blur", () => redraw(button, "Delete"));
  button.addEventListener("click", () => {
    if (button.textContent === "Delete") redraw(button, "Really delete");
    else remove();
  });
  return button;
}

/**
 * Asks whose version to keep, when someone else has changed what is being edited.
 * @param {() => void} takeTheirs
 * @param {() => void} keepMine
 */
export function conflictPanel(takeTheirs, keepMine) {
  const choices = Object.entries({ "Take theirs": takeTheirs, "Keep mine": keepMine }).map(([text, choose]) => {
    const button = html("button", { type: "button" }, text);
    button.addEventListener("click", choose);
    return button;
  });
  const theirs = html("div", { class: "stack" });
  const element = html("div", { class: "stack", hidden: true }, theirs, row(choices));
  return {
    element,
    /** @param {string} happened is empty while there is no conflict */
    show(happened, theirText = "") {
      element.hidden = !happened;
      redraw(theirs, happened && [notice("warning", `Someone has ${happened}.`), output(theirText)]);
    },
  };
}
