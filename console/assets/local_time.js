// Formats `<time>` elements in the browser's time zone, and updates countdowns every second.

import { queryElements } from "./dom.js";

/** @type {Intl.DateTimeFormatOptions} */
const DATE_OPTIONS = { month: "short", day: "numeric" };
/** @type {Intl.DateTimeFormatOptions} */
const TIME_OPTIONS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
/** @type {Record<string, Intl.DateTimeFormat>} */
const FORMATTERS = {
  day: new Intl.DateTimeFormat([], DATE_OPTIONS),
  clock: new Intl.DateTimeFormat([], TIME_OPTIONS),
  full: new Intl.DateTimeFormat([], { ...DATE_OPTIONS, ...TIME_OPTIONS, second: "2-digit" }),
  otherYear: new Intl.DateTimeFormat([], { ...DATE_OPTIONS, ...TIME_OPTIONS, year: "numeric" }),
  exact: new Intl.DateTimeFormat([], { dateStyle: "full", timeStyle: "long" }),
};

/** Server time minus browser time. Countdowns use the server's clock, which determines when a retry is due. */
const serverClockOffsetMs = Number(document.querySelector("main")?.dataset.now) - Date.now();

export function initTimeElements() {
  renderTimeElements("time");
  document.addEventListener("updated", () => renderTimeElements("time"));
  setInterval(() => renderTimeElements("time[data-style=countdown]"), 1000);
}

/** @param {string} selector */
function renderTimeElements(selector) {
  for (const element of queryElements(selector, HTMLTimeElement)) {
    const time = new Date(element.dateTime);
    if (Number.isNaN(time.getTime())) continue;
    element.textContent = formatTime(time, element.dataset.style ?? "full");
    element.title = `${FORMATTERS.exact.format(time)}\n${element.dateTime}`;
  }
}

/**
 * @param {Date} time
 * @param {string} style
 * @returns {string}
 */
function formatTime(time, style) {
  if (style === "countdown") return formatCountdown(time.getTime() - Date.now() - serverClockOffsetMs);
  const isOtherYear = style === "full" && time.getFullYear() !== new Date().getFullYear();
  return FORMATTERS[isOtherYear ? "otherYear" : style].format(time);
}

/**
 * @param {number} remainingMs
 * @returns {string}
 */
function formatCountdown(remainingMs) {
  const seconds = Math.ceil(remainingMs / 1000);
  if (seconds <= 0) return "now";
  if (seconds < 60) return `in ${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `in ${minutes} min ${seconds % 60} s`;
  return `in ${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
