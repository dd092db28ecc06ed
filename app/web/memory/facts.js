// The facts tab: sources, history, and adding, correcting and forgetting.

import { getJson, postJson, putJson } from "../lib/api.js";
import { showDialog, showFormDialog } from "../lib/dialogs.js";
import { h, setChildren } from "../lib/dom.js";
import { formatCount, formatDate, formatLabel } from "../lib/format.js";
import { renderAsync, renderEmptyState, renderPagedList } from "../lib/layout.js";
import { getMessageHref, navigateTo } from "../lib/router.js";
import {
  renderField,
  renderForm,
  renderIconButton,
  renderInput,
  renderRadioGroup,
  renderSubmitButton,
  showToast,
} from "../lib/widgets.js";
import { confirmAndForget } from "./forget.js";
import { renderUpdateButton } from "./profile.js";

const MAX_FACT_CHARS = 500;
const STATES = [
  ["current", "Current"],
  ["future", "Upcoming"],
  ["ended", "Past"],
  ["all", "All"],
];
const STATUS_LABELS = { future: "Upcoming", unverified: "Unverified" };

export function renderFactsTab(query) {
  const ids = query.has("ids") ? new Set(query.get("ids").split(",").map(Number)) : null;
  const filter = { text: "", state: ids ? "all" : "current" };
  const refreshFacts = () => (ids ? navigateTo("#/memory/facts") : list.reload());
  const list = renderAsync(async () => {
    const facts = (await getJson("facts", { history: true })).reverse();
    if (facts.length) return renderFactList(facts, ids, filter, refreshFacts);
    return renderEmptyState("memory", "No facts yet", "Add one above, or mention it in a chat.");
  });
  const text = renderFactInput({ placeholder: "I am allergic to peanuts" });
  const addFact = async (values) => {
    await postJson("facts", values);
    text.value = "";
    showToast("Added.");
    await refreshFacts();
  };
  const note = "Facts are gathered from your conversations once chat has been idle for a while.";
  return [
    h(".row", h("p.muted.grow", note), renderUpdateButton(refreshFacts)),
    renderForm(
      addFact,
      h(".row.inline", renderField("Add a fact", text), renderSubmitButton("Add")),
    ),
    list,
  ];
}

const renderFactInput = (attributes) =>
  renderInput("text", { required: true, maxlength: MAX_FACT_CHARS, dir: "auto", ...attributes });

function renderFactList(facts, ids, filter, refreshFacts) {
  const topics = Map.groupBy(facts, ({ topic }) => topic);
  const results = h(".stack");
  const countLabel = h("p.muted.small", { role: "status" });

  const matchesFilter = ({ id, text, topic, status }) =>
    (!ids || ids.has(id)) &&
    ["all", status].includes(filter.state) &&
    `${text} ${topic}`.toLowerCase().includes(filter.text.trim().toLowerCase());

  function applyFilter(change) {
    Object.assign(filter, change);
    const matchingFacts = facts.filter(matchesFilter);
    const renderRow = (fact) =>
      h("li", renderFact(fact), renderFactActions(fact, topics.get(fact.topic), refreshFacts));
    setChildren(
      countLabel,
      formatCount(matchingFacts.length, "fact"),
      ids && [" · ", h("a", { href: "#/memory/facts" }, "Show all facts")],
    );
    setChildren(
      results,
      matchingFacts.length
        ? renderPagedList(matchingFacts, renderRow, "Facts")
        : renderEmptyState("search", "No fact matches", "Try other words, or choose All."),
    );
  }

  applyFilter();
  const filterInput = renderInput("filter", {
    type: "search",
    class: "grow",
    placeholder: "Filter",
    "aria-label": "Filter the facts",
    value: filter.text,
    oninput: () => applyFilter({ text: filterInput.value }),
  });
  return [
    h(
      ".row",
      filterInput,
      renderRadioGroup("Which facts", STATES, filter.state, (state) => applyFilter({ state })),
    ),
    countLabel,
    results,
  ];
}

function formatValidity({ since, until, status }) {
  const start = formatDate(since);
  if (!until) return `${status === "future" ? "From" : "Since"} ${start}`;
  return since === until ? start : `${start} to ${formatDate(until)}`;
}

function renderFact(fact) {
  const { text, topic, status, quote, message_id, conversation_id } = fact;
  const source =
    message_id == null
      ? h("span", "Entered by you")
      : h(
          "a",
          { href: getMessageHref(conversation_id, message_id), title: "Open the message" },
          h("q", { dir: "auto" }, quote),
        );
  return h(
    status === "ended" ? ".grow.fact.past" : ".grow.fact",
    h("p", { dir: "auto" }, text),
    h(
      ".meta",
      topic !== "other" && h("span.chip", h("span", formatLabel(topic))),
      STATUS_LABELS[status] && h("span.chip", h("span", STATUS_LABELS[status])),
      h("span", formatValidity(fact)),
      source,
    ),
  );
}

function renderFactActions(fact, related, refreshFacts) {
  const showHistory = () => {
    const title = fact.topic === "other" ? "History of other facts" : `History: ${fact.topic}`;
    showDialog(title, () =>
      renderPagedList(related, (relatedFact) => h("li", renderFact(relatedFact)), "History"),
    );
  };
  const correctFact = async () => {
    const saved = await showFormDialog({
      title: "Correct this fact",
      body: renderField(
        "What is true now",
        renderFactInput({ value: fact.text }),
        "The old wording is kept as history.",
      ),
      submitLabel: "Save",
      action: (values) => putJson(`facts/${fact.id}`, values),
    });
    if (saved) await refreshFacts();
  };
  const forgetFact = async () =>
    (await confirmAndForget({ fact_id: fact.id }, "this fact")) && refreshFacts();
  return h(
    ".tools",
    related.length > 1 &&
      related.some(({ until }) => until) &&
      renderIconButton("history", "History", showHistory, fact.text),
    fact.status !== "ended" && renderIconButton("edit", "Correct", correctFact, fact.text),
    renderIconButton("trash", "Forget", forgetFact, fact.text),
  );
}
