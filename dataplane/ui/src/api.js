// Calls the HTTP API with the reader's token, which is kept for this tab alone and travels only in a header.

import { namespace, query } from "./place.js";

/** @import { Params } from "./place.js" */

const TOKEN = "legation-token";
const ACLS_OFF = 401;

/** An answer that is not a success. */
export class Refusal extends Error {
  /**
   * @param {Response} response
   * @param {string} text
   */
  constructor(response, text) {
    super(text.trim() || response.statusText);
    this.status = response.status;
    this.headers = response.headers;
  }
}

export function token() {
  return sessionStorage.getItem(TOKEN) ?? "";
}

/** @param {string} secret is empty to log out */
export function setToken(secret) {
  if (secret) sessionStorage.setItem(TOKEN, secret);
  else sessionStorage.removeItem(TOKEN);
}

/**
 * A route's URL, in the reader's namespace. It is relative, so a reverse proxy may add a prefix.
 * @param {string} route
 * @param {Params} params
 */
export function url(route, name = "", params = {}) {
  return `../v1/${route}${encodeURIComponent(name)}${query({ ns: namespace(), ...params })}`;
}

/**
 * @param {string} target
 * @param {RequestInit} options
 */
export async function send(target, options = {}) {
  const headers = { "X-Consul-Token": token(), ...options.headers };
  const response = await fetch(target, { ...options, headers, cache: "no-store" });
  if (!response.ok) throw new Refusal(response, await response.text());
  return response;
}

/**
 * @param {string} target
 * @param {RequestInit} options
 */
export async function call(target, options = {}) {
  return parse(await (await send(target, options)).text());
}

/**
 * A key's `Flags` become text, since they have more bits than a number holds.
 * @param {string} json
 */
export function parse(json) {
  return JSON.parse(json.replace(/([{,]"Flags":)(\d+)/g, '$1"$2"'));
}

/**
 * Whether the token has an access to each of up to 64 names.
 * @param {string} resource
 * @param {"read" | "write"} access
 * @param {{name: string, ns?: string}[]} subjects
 * @returns {Promise<boolean[]>}
 */
export async function may(resource, access, subjects) {
  const questions = subjects.map(({ name, ns }) => ({ resource, access, segment: name, namespace: ns }));
  try {
    /** @type {{Allow: boolean}[]} */
    const verdicts = await call(url("internal/acl/authorize", "", { stale: "true" }), {
      method: "POST",
      body: JSON.stringify(questions),
    });
    return verdicts.map((verdict) => verdict.Allow);
  } catch (error) {
    // With no answer, a write is still offered, since the servers judge it anyway.
    const isRefused = error instanceof Refusal && error.status < 500;
    return subjects.map(() => (isRefused ? error.status === ACLS_OFF : access === "write"));
  }
}

/** @param {unknown} error */
export function reason(error) {
  if (error instanceof TypeError || error instanceof DOMException) return "The dataplane does not answer.";
  return error instanceof Error ? error.message : String(error);
}
