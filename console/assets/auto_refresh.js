// Periodically refreshes a page that has `data-live`, while its tab is visible.

import { BACKGROUND_HEADERS, updateContent } from "./dom.js";

const REFRESH_INTERVAL_MS = 3000;
const TIMEOUT_MS = 30_000;
/** Multiplies the last refresh's duration to give the next interval, so slow pages are requested less often. */
const INTERVAL_TO_LATENCY_RATIO = 20;

export function initAutoRefresh() {
  if (document.querySelector("main[data-live]")) setTimeout(runRefreshCycle, REFRESH_INTERVAL_MS);
}

async function runRefreshCycle() {
  const startTime = performance.now();
  if (!document.hidden && !isBusy()) {
    const isServerAvailable = await refreshContent().catch(() => false);
    document.getElementById("stale")?.toggleAttribute("hidden", isServerAvailable);
  }
  setTimeout(runRefreshCycle, Math.min(Math.max(REFRESH_INTERVAL_MS, (performance.now() - startTime) * INTERVAL_TO_LATENCY_RATIO), TIMEOUT_MS));
}

/** @returns {boolean} Whether the user is selecting text, or a form submission is in progress. */
function isBusy() {
  return getSelection()?.type === "Range" || document.querySelector("[aria-busy=true]") !== null;
}

/** @returns {Promise<boolean>} Whether the response status is below 500. */
async function refreshContent() {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(location.href, { headers: BACKGROUND_HEADERS, signal });
  // A redirect means that the session has ended; a 404 means that the displayed entity was deleted.
  if (response.redirected || response.status === 404) location.reload();
  else if (response.ok) {
    const html = await response.text();
    if (!isBusy()) updateContent(html);
  }
  return response.status < 500;
}
