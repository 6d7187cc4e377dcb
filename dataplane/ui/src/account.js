// Logging in and out with a token.

import { call, Refusal, setToken, token, url } from "./api.js";
import { html, redraw } from "./dom.js";
import { field, form, row, submitButton, textInput } from "./forms.js";
import { notice } from "./parts.js";

/** @param {() => void} onChange */
export function account(onChange) {
  const secret = textInput("token", "", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const cancel = html("button", { type: "button" }, "Cancel");
  const { element: login } = form(
    logIn,
    html("h2", { id: "login-title" }, "Log in"),
    field("Token", secret, "An ACL token's secret. This tab keeps it until you close it or log out."),
    row(submitButton("Log in"), cancel),
  );
  const dialog = html("dialog", { "aria-labelledby": "login-title" }, login);
  const [name, button] = [html("span", { class: "muted who" }), html("button", { type: "button", hidden: true })];
  const advice = html("div", { class: "outcome" });

  async function logIn() {
    await call(url("acl/token/self", "", { stale: "true" }), { headers: { "X-Consul-Token": secret.value.trim() } });
    change(secret.value.trim());
    dialog.close();
    return undefined;
  }

  /** @param {string} next */
  function change(next) {
    setToken(next);
    refresh();
    onChange();
  }

  async function refresh() {
    const asked = token();
    const self = await call(url("acl/token/self", "", { stale: "true" })).catch((error) => error);
    if (asked !== token()) return;
    const hasAcls = !(self instanceof Refusal && self.status === 401);
    redraw(name, hasAcls ? asked && (self.Description || self.AccessorID?.slice(0, 8)) : "ACLs are off");
    redraw(button, asked ? "Log out" : "Log in");
    redraw(advice, hasAcls && !asked && notice("neutral", "You are not logged in, so some things may be hidden."));
    button.hidden = !hasAcls && !asked;
  }

  button.addEventListener("click", () => (token() ? change("") : dialog.showModal()));
  cancel.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => login.reset());
  refresh();
  return { controls: [name, button, dialog], advice };
}
