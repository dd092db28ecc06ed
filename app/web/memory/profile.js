// The profile, with a link from each field to its source facts.

import { adaptErrorMessage } from "../lib/advice.js";
import { getJson, postJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { emitEvent } from "../lib/events.js";
import { formatCount, formatLabel } from "../lib/format.js";
import { renderAsync, renderEmptyState, renderPagedList } from "../lib/layout.js";
import { renderButton, showToast } from "../lib/widgets.js";

export function renderProfileTab() {
  return renderAsync(async (reload) => {
    const { profile, sources } = await getJson("profile");
    const fields = Object.entries(profile);
    if (!fields.length) {
      const text =
        "It is made from your facts, which are gathered from your conversations once chat has been idle for a while.";
      const addLink = h("a.button", { href: "#/memory/facts" }, "Add a fact");
      return renderEmptyState(
        "person",
        "No profile yet",
        text,
        renderUpdateButton(reload),
        addLink,
      );
    }
    const note = h(
      "p.muted.grow",
      "Every agent is told this. To change it, correct the facts behind it.",
    );
    const renderRow = ([name, value]) => renderProfileField(name, value, sources[name] ?? []);
    return [
      h(".row", note, renderUpdateButton(reload)),
      renderPagedList(fields, renderRow, "Profile"),
    ];
  });
}

/** Returns a button that runs the user's due upkeep, then calls `reload`. */
export function renderUpdateButton(reload) {
  const runUpkeep = async () => {
    const { summarized, failures } = await postJson("summarize");
    emitEvent("conversations-changed");
    await reload();
    if (failures.length)
      throw new Error(
        `${formatCount(failures.length, "conversation")} failed. ${adaptErrorMessage(failures[0].error, 502)}`,
      );
    showToast(
      summarized ? `Read ${formatCount(summarized, "conversation")}.` : "Everything is up to date.",
    );
  };
  const title = "Read new and imported conversations for facts. The model may take a while.";
  return renderButton("Update now", runUpkeep, { iconName: "history", title });
}

function renderProfileField(name, value, ids) {
  const link = h("a.small", { href: `#/memory/facts?ids=${ids}` }, formatCount(ids.length, "fact"));
  return h(
    "li.entry",
    h("span.muted", formatLabel(name)),
    h("span.grow", { dir: "auto" }, formatValue(value)),
    ids.length > 0 && link,
  );
}

function formatValue(value) {
  if (Array.isArray(value)) return value.map(formatValue).join(", ");
  if (value?.constructor !== Object) return String(value);
  return Object.entries(value)
    .map(([name, nestedValue]) => `${formatLabel(name)}: ${formatValue(nestedValue)}`)
    .join("; ");
}
