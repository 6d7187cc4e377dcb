// Says whether what is on the page is current, and if not, why and since when.

import { call, reason, url } from "./api.js";
import { html, redraw } from "./dom.js";
import { badge, notice } from "./parts.js";
import { moment } from "./time.js";

const INTERVAL_MS = 2000;
const TIMEOUT_MS = 5000;

/** @param {() => string} staleness why the page's own answers are stale, if they are */
export function freshness(staleness) {
  const [light, banner] = [html("span", { class: "freshness" }), html("div", { class: "outcome" })];
  let linkFailure = "";
  let lastCurrent = 0;

  function draw() {
    const failure = linkFailure || staleness();
    if (!failure) lastCurrent = Date.now();
    const since = lastCurrent > 0 && ["It was last known to be current at ", moment(lastCurrent), "."];
    redraw(light, failure ? badge("warning", "Stale") : badge("passing", "Live"));
    redraw(banner, failure && notice("warning", html("strong", {}, "This page may be stale. "), failure, " ", since));
  }

  // Streams outlast the servers, and so do not tell of their loss.
  async function sound() {
    if (!document.hidden) {
      try {
        const leader = await call(url("status/leader"), { signal: AbortSignal.timeout(TIMEOUT_MS) });
        linkFailure = leader ? "" : "The dataplane is out of touch with the servers' leader.";
      } catch (error) {
        linkFailure = reason(error);
      }
      draw();
    }
    setTimeout(sound, INTERVAL_MS);
  }

  sound();
  return { light, banner, draw };
}
