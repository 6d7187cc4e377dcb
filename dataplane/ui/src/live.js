// A visit to one page: the answers that it keeps current, and the parts of the page that are drawn from them.

import { Refusal, reason, token, url } from "./api.js";
import { html, redraw } from "./dom.js";
import { block, pause, poll, stream } from "./feeds.js";
import { notice } from "./parts.js";

/** @import { Content } from "./dom.js" */
/** @import { Attempt, Feed } from "./feeds.js" */
/** @import { Params } from "./place.js" */

const RETRY_MS = 2000;
/** Longer than a stream's keep-alive, and than a blocking query's wait. */
const SILENCE_MS = 40_000;
/** However fast deltas come, a page is drawn no more often than this. */
const DRAW_INTERVAL_MS = 200;
const KEPT_STREAMS = 4;

/** @type {Map<string, Feed<any>>} The latest streams, so that going back to a page needs no new snapshot. */
const kept = new Map();

export class Visit {
  #ended = new AbortController();
  /** @type {Feed<unknown>[]} */
  #feeds = [];
  /** @type {{feeds: Feed<unknown>[], draw: () => void}[]} */
  #regions = [];
  /** @type {Set<Feed<unknown>>} */
  #changed = new Set();
  #drawn = 0;
  #onDraw;

  constructor(onDraw = () => {}) {
    this.#onDraw = onDraw;
  }

  end() {
    this.#ended.abort();
  }

  /** Why something on the page is out of date, if anything is. */
  staleness() {
    return this.#feeds.find((feed) => feed.isLoaded && feed.failure)?.failure ?? "";
  }

  /**
   * The rows of a stream under `/v1/watch`.
   * @template Row
   * @param {string} route
   * @param {string} name
   * @param {(row: Row) => string} identify
   * @returns {Feed<Map<string, Row>>}
   */
  rows(route, name, identify) {
    const target = url(`watch/${route}`, name, { stale: "true" });
    const key = `${target} ${token()}`;
    const feed = { ...(kept.get(key) ?? unloaded()), failure: "" };
    kept.delete(key);
    kept.set(key, feed);
    for (const oldest of [...kept.keys()].slice(0, -KEPT_STREAMS)) kept.delete(oldest);
    return this.#keep(feed, (attempt) => stream(target, identify, feed, attempt));
  }

  /**
   * The answer of a route that blocks.
   * @param {string} route
   * @param {Params} params
   */
  answer(route, name = "", params = {}) {
    const [feed, target] = [unloaded(), url(route, name, { stale: "true", ...params })];
    return this.#keep(feed, (attempt) => block(target, feed, attempt));
  }

  /**
   * The answer of a route that does not.
   * @param {string} route
   * @param {Params} params
   */
  polled(route, params = {}, intervalMs = 5000) {
    const [feed, target] = [unloaded(), url(route, "", params)];
    return this.#keep(feed, (attempt) => poll(target, intervalMs, feed, attempt));
  }

  /**
   * Shows `content` once the feeds are loaded, and calls `update` whenever one has changed.
   * @param {Feed<unknown>[]} feeds
   * @param {Content} content
   * @param {() => void} update
   */
  gated(feeds, content, update) {
    const [obstacle, body] = [html("div"), html("div", { class: "stack" }, content)];
    const draw = () => {
      const missing = feeds.filter((feed) => !feed.isLoaded);
      const failure = missing.find((feed) => feed.failure)?.failure;
      body.hidden = missing.length > 0;
      obstacle.hidden = !body.hidden;
      redraw(obstacle, failure ? notice("critical", failure) : html("p", { class: "empty loading" }, "Loading…"));
      if (!body.hidden) update();
    };
    this.#regions.push({ feeds, draw });
    draw();
    return html("div", {}, obstacle, body);
  }

  /**
   * A part of the page that is drawn anew from the feeds.
   * @param {Feed<unknown>[]} feeds
   * @param {() => Content} render
   */
  drawn(feeds, render) {
    const content = html("div", { class: "stack" });
    return this.gated(feeds, content, () => redraw(content, render()));
  }

  /**
   * Draws what depends on a feed again, soon.
   * @param {Feed<unknown>} feed
   */
  touch(feed) {
    if (!this.#changed.size) setTimeout(() => this.#draw(), this.#drawn + DRAW_INTERVAL_MS - performance.now());
    this.#changed.add(feed);
  }

  #draw() {
    const changed = this.#changed;
    this.#changed = new Set();
    if (this.#ended.signal.aborted) return;
    for (const { feeds, draw } of this.#regions) if (feeds.some((feed) => changed.has(feed))) draw();
    this.#onDraw();
    this.#drawn = performance.now();
  }

  /**
   * @template Value
   * @param {Feed<Value>} feed
   * @param {(attempt: Attempt) => Promise<void>} follow
   */
  #keep(feed, follow) {
    const { signal } = this.#ended;
    const persist = async () => {
      while (!signal.aborted) {
        await untilVisible();
        await this.#attempt(feed, follow);
        if (feed.failure) await pause(RETRY_MS, signal);
      }
    };
    this.#feeds.push(feed);
    persist();
    return feed;
  }

  /**
   * A hidden tab lets go of its connections, since a browser allows only six to a host.
   * @param {Feed<unknown>} feed
   * @param {(attempt: Attempt) => Promise<void>} follow
   */
  async #attempt(feed, follow) {
    const [hidden, silent] = [new AbortController(), new AbortController()];
    const signal = AbortSignal.any([this.#ended.signal, hidden.signal, silent.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal });
    let silence = setTimeout(() => silent.abort(), SILENCE_MS);
    /** @param {boolean} isNews */
    const heard = (isNews) => {
      clearTimeout(silence);
      silence = setTimeout(() => silent.abort(), SILENCE_MS);
      if (isNews || feed.failure) this.touch(feed);
      Object.assign(feed, { isLoaded: true, failure: "" });
    };
    try {
      await follow({ signal, heard });
    } catch (error) {
      if (this.#ended.signal.aborted || hidden.signal.aborted) return;
      // What the token may no longer see is taken away. Anything else stays, and is said to be stale.
      if (error instanceof Refusal && error.status < 500 && error.status !== 429) Object.assign(feed, unloaded());
      feed.failure = reason(error);
      this.touch(feed);
    } finally {
      clearTimeout(silence);
      silent.abort();
    }
  }
}

/** @returns {Feed<any>} */
function unloaded() {
  return { value: null, isLoaded: false, headers: new Headers(), index: "", failure: "" };
}

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
