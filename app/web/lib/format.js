// Dates and numbers, in the browser's language and the user's time zone.

import { session } from "./session.js";

export const DAY_MS = 86_400_000;

const formatsByKey = new Map();

/** A date without a time parses as midnight UTC, so it is formatted in UTC. */
function formatTime(iso, options, locale = undefined) {
  const timeZone = iso.length === 10 ? "UTC" : session.user.timezone;
  const key = JSON.stringify([locale, timeZone, options]);
  if (!formatsByKey.has(key)) formatsByKey.set(key, createFormat(locale, options, timeZone));
  return formatsByKey.get(key).format(new Date(iso));
}

function createFormat(locale, options, timeZone) {
  try {
    return new Intl.DateTimeFormat(locale, { ...options, timeZone });
  } catch {
    return new Intl.DateTimeFormat(locale, options); // The server knows a zone that this lacks.
  }
}

export const formatDate = (iso) => formatTime(iso, { dateStyle: "medium" });
export const formatDateTime = (iso) => formatTime(iso, { dateStyle: "medium", timeStyle: "short" });

/** Returns the user's day at the time `iso`, as YYYY-MM-DD, which is Sweden's date format. */
export const formatIsoDate = (iso = new Date().toISOString()) =>
  formatTime(iso, { dateStyle: "short" }, "sv-SE");

/** Returns the list heading for the timestamp `iso`, such as "Yesterday". */
export function formatPeriod(iso) {
  const ageInDays = (Date.parse(formatIsoDate()) - Date.parse(formatIsoDate(iso))) / DAY_MS;
  if (ageInDays <= 1) return ageInDays === 1 ? "Yesterday" : "Today";
  return ageInDays <= 7 ? "Past week" : formatTime(iso, { month: "long", year: "numeric" });
}

export const formatCount = (number, noun) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function formatLabel(name) {
  const words = name.replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export const formatSpeaker = (name, role) => name ?? (role === "user" ? "You" : "Assistant");
