// Search over all of the user's messages.

import { sendRequest } from "../lib/api.js";
import { announceText, h } from "../lib/dom.js";
import { subscribeToEvent } from "../lib/events.js";
import { formatCount, formatDateTime, formatSpeaker } from "../lib/format.js";
import { renderAsync, renderEmptyState, renderPagedList } from "../lib/layout.js";
import { getMessageHref } from "../lib/router.js";
import {
  renderField,
  renderForm,
  renderIconButton,
  renderInput,
  renderSubmitButton,
} from "../lib/widgets.js";
import { confirmAndForget } from "./forget.js";

const MAX_HITS = 100;
const SNIPPET_CHARS = 320;
const LEAD_CHARS = 80;
const KEYWORD_ONLY_MESSAGE =
  "The embedding model is unavailable, so this search matched by keyword only, not by meaning.";

// Restored on back navigation. Not in the URL, where the browser's history would retain it.
let savedQuery = {};
subscribeToEvent("memory-forgotten", () => (savedQuery = {}));

export function renderSearchTab() {
  let activeQuery = savedQuery;
  const results = renderAsync(async (reload) => {
    if (!activeQuery.q) {
      const text =
        "Ask in your own words, such as “where did I park?”. It matches by meaning and by keyword.";
      return renderEmptyState("search", "Search all that was said", text);
    }
    const { q } = activeQuery;
    const query = { ...activeQuery, limit: MAX_HITS, plain: true, related: true };
    const response = await sendRequest("GET", "search", { query });
    const hits = await response.json();
    const notice =
      response.headers.get("Memorist-Search") === "keyword" &&
      h("p.notice", { role: "status" }, KEYWORD_ONLY_MESSAGE);
    announceText(formatCount(hits.length, "result"));
    if (!hits.length) {
      const text = "Try other words, or a wider range of dates.";
      return [notice, renderEmptyState("search", "Nothing found", text)];
    }
    const note = h("p.muted.small", "The closest messages, best first.");
    return [notice, note, renderPagedList(hits, (hit) => renderHit(hit, q, reload), "Results")];
  });
  const runSearch = (values) => {
    savedQuery = activeQuery = { ...values, q: values.q.trim() };
    return results.reload();
  };
  const renderDateInput = (name) => renderInput(name, { type: "date", value: activeQuery[name] });
  const controls = renderForm(
    runSearch,
    h(
      ".row.search",
      { role: "search" },
      renderField(
        "Search your messages",
        renderInput("q", { type: "search", maxlength: 1000, value: activeQuery.q }),
      ),
      renderField("From", renderDateInput("since")),
      renderField("To", renderDateInput("until")),
      renderSubmitButton("Search"),
    ),
  );
  return [controls, results];
}

function renderHit(hit, query, reload) {
  const isFact = hit.id === null;
  const target = isFact ? { fact_id: hit.fact_id } : { message_id: hit.id };
  const forgetHit = async () =>
    (await confirmAndForget(target, isFact ? "this fact" : "this message")) && reload();
  const href = isFact
    ? `#/memory/facts?ids=${hit.fact_id}`
    : getMessageHref(hit.conversation_id, hit.id);
  const label = isFact ? "Fact" : formatSpeaker(hit.name, hit.role);
  return h(
    "li",
    h(
      "a.grow.hit",
      { href },
      h("small", `${label} · ${formatDateTime(hit.at)}`),
      h("span", { dir: "auto" }, renderSnippet(hit.text, query)),
    ),
    renderIconButton("trash", "Forget", forgetHit, hit.text.slice(0, 60)),
  );
}

/** Returns an excerpt of `text` around the first match, with the words of `query` marked. */
function renderSnippet(text, query) {
  const allWords = query.match(/[\p{L}\p{N}]+/gu) ?? [];
  const longWords = allWords.filter((word) => word.length > 3);
  const words = longWords.length ? longWords : allWords;
  if (!words.length) return text.slice(0, SNIPPET_CHARS);
  const pattern = new RegExp(`((?<![a-z])(?:${words.join("|")}))`, "iu");
  const start = text.length > SNIPPET_CHARS ? Math.max(0, text.search(pattern) - LEAD_CHARS) : 0;
  const end = start + SNIPPET_CHARS;
  const segments = text.slice(start, end).split(pattern);
  return [
    start > 0 && "…",
    segments.map((segment, index) => (index % 2 ? h("mark", segment) : segment)),
    end < text.length && "…",
  ];
}
