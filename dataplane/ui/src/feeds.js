// The three ways to keep an answer current. Each runs until it fails or is aborted, and `live.js` then starts it again.

import { parse, Refusal, send } from "./api.js";

/**
 * @template Value
 * @typedef {object} Feed
 * @property {Value} value is meaningless until it is loaded
 * @property {boolean} isLoaded
 * @property {Headers} headers those of the last answer
 * @property {string} index
 * @property {string} failure why it is not current, if it is not
 */

/** @typedef {{signal: AbortSignal, heard: (isNews: boolean) => void}} Attempt */

/** Short enough that a connection which has died in silence is noticed. */
const BLOCKING_WAIT = "25s";
const LEAST_PAUSE_MS = 200;

/**
 * Follows a stream of deltas. `fetch` reads it, because an `EventSource` cannot send the token in a header.
 * @template Row
 * @param {string} target
 * @param {(row: Row) => string} identify
 * @param {Feed<Map<string, Row>>} feed
 * @param {Attempt} attempt
 */
export async function stream(target, identify, feed, { signal, heard }) {
  const response = await send(target, { signal, headers: { "Last-Event-ID": feed.index } });
  for await (const { event, id, data } of events(response)) {
    if (event === "error") throw new Error(parse(data).Error);
    if (event) {
      /** @type {{Set: Row[], Deleted: Row[]}} */
      const delta = event === "snapshot" ? { Set: parse(data), Deleted: [] } : parse(data);
      if (event === "snapshot") feed.value = new Map();
      for (const row of delta.Deleted) feed.value.delete(identify(row));
      for (const row of delta.Set) feed.value.set(identify(row), row);
      feed.index = id;
    }
    heard(Boolean(event));
  }
  throw new Error("The dataplane ended the stream.");
}

/**
 * Repeats a blocking query, whose target has parameters already. What does not exist is null.
 * @param {string} target
 * @param {Feed<unknown>} feed
 * @param {Attempt} attempt
 */
export async function block(target, feed, { signal, heard }) {
  for (let index = "0"; ; index = feed.index) {
    try {
      const response = await send(`${target}&wait=${BLOCKING_WAIT}&index=${index}`, { signal });
      Object.assign(feed, { value: parse(await response.text()), headers: response.headers });
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 404 && error.headers.has("X-Consul-Index"))) throw error;
      Object.assign(feed, { value: null, headers: error.headers });
    }
    feed.index = feed.headers.get("X-Consul-Index") ?? "0";
    heard(true);
    await pause(LEAST_PAUSE_MS, signal);
  }
}

/**
 * Asks again and again, of a route that cannot block.
 * @param {string} target
 * @param {number} intervalMs
 * @param {Feed<unknown>} feed
 * @param {Attempt} attempt
 */
export async function poll(target, intervalMs, feed, { signal, heard }) {
  for (;;) {
    const response = await send(target, { signal });
    Object.assign(feed, { value: parse(await response.text()), headers: response.headers });
    heard(true);
    await pause(intervalMs, signal);
  }
}

/**
 * Ends early if it is aborted.
 * @param {number} ms
 * @param {AbortSignal} signal
 */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve(undefined);
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", end);
  });
}

/**
 * A keep-alive is an event with no name. A snapshot may be megabytes on one line, so each chunk is searched only once.
 * @param {Response} response
 */
async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  /** @type {Record<string, string>} */
  let fields = {};
  let unfinished = "";
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const colon = line.indexOf(": ");
      if (line) {
        fields[line.slice(0, colon)] = line.slice(colon + 2);
      } else {
        yield fields;
        fields = {};
      }
    }
  }
}
