// Previews a deletion, lets the user keep or add items, and performs it after confirmation.

import { postJson } from "../lib/api.js";
import { showFormDialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { emitEvent } from "../lib/events.js";
import { showToast } from "../lib/widgets.js";

/** `target` is the body of /api/forget. Resolves to whether anything was forgotten. */
export async function confirmAndForget(target, description) {
  const plan = await postJson("forget/preview", target);
  if (!plan.items.length && !plan.doubtful.length && !plan.summaries) {
    // This still removes what no preview lists, such as the checkpoint of a failed turn.
    await postJson("forget", { ...target, include: [] });
    const advice = "Nothing matches, so there is nothing to forget. Try the words that you used then.";
    throw new Error([advice, ...plan.notes].join(" "));
  }
  const checkedKeys = new Set(plan.items.map((item) => item.key));
  const result = await showFormDialog({
    title: `Forget ${description}?`,
    body: [
      plan.counts !== "nothing" &&
        h("p", "This removes ", h("strong", plan.counts), ". Uncheck what should stay."),
      renderItems(plan.items, "What would go", checkedKeys),
      plan.doubtful.length > 0 && h("p", "These may be about it too. Check what should go."),
      renderItems(plan.doubtful, "Doubtful matches", checkedKeys),
      plan.notes.map((note) => h("p.hint", note)),
      h("p", "It can't be undone."),
    ],
    submitLabel: "Forget",
    danger: true,
    action: () => {
      const keep = plan.items.map((item) => item.key).filter((key) => !checkedKeys.has(key));
      return postJson("forget", { ...target, keep, include: [...checkedKeys] });
    },
  });
  if (!result) return false;
  showToast(`Forgotten: ${result.counts}.`);
  emitEvent("memory-forgotten");
  return true;
}

function renderItems(items, label, checkedKeys) {
  const rows = items.map((item) => {
    const checkbox = h("input", {
      type: "checkbox",
      checked: checkedKeys.has(item.key),
      onchange: () => checkedKeys[checkbox.checked ? "add" : "delete"](item.key),
    });
    const details = h("small", `${item.label}, ${item.reason}`);
    return h("li", h("label", checkbox, h("span", { dir: "auto" }, markMatch(item), details)));
  });
  return rows.length > 0 && h("ul.preview", { "aria-label": label }, rows);
}

function markMatch({ text, match }) {
  const start = match ? text.indexOf(match) : -1;
  if (start < 0) return text;
  return [text.slice(0, start), h("mark", match), text.slice(start + match.length)];
}
