// Memories that remain after their user's access was removed.

import { deleteResource } from "../lib/api.js";
import { showConfirmDialog, showFormDialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { formatCount, formatDate } from "../lib/format.js";
import { renderPagedList } from "../lib/layout.js";
import { renderButton, renderField, renderSelect } from "../lib/widgets.js";

const MEMORY_CHOICES = [
  ["erase", "Start empty, and erase the old memory"],
  ["restore", "Restore it: this is the same person"],
];

/** `restoreUser(name)` adds the user again with their memory. */
export function renderRemovedUsers(users, withReload, restoreUser) {
  const renderRow = (user) => {
    const { name } = user;
    const eraseMemory = () =>
      showConfirmDialog(
        `Erase the memory of ${name}?`,
        "All of their conversations, facts and measurements are deleted. It can't be undone.",
        "Erase",
        () => deleteResource(`admin/removed-users/${encodeURIComponent(name)}`),
      );
    const renderAction = (text, operation) =>
      renderButton(text, withReload(operation), { kind: "quiet", "aria-label": `${text}: ${name}` });
    return h(
      "li.user",
      h(".grow.row-details", h("h3", name), h("small", describeMemory(user))),
      h(
        ".tools",
        renderAction("Restore", () => restoreUser(name)),
        renderAction("Erase", eraseMemory),
      ),
    );
  };
  return (
    users.length > 0 && [
      h("h2", "Memories without access"),
      renderPagedList(users, renderRow, "Removed users"),
    ]
  );
}

/** Asks what becomes of the memory of `user`, and resolves to `addUser(choice)`, or null. */
export function showMemoryChoiceDialog(user, addUser) {
  return showFormDialog({
    title: `${user.name} already has a memory`,
    body: [
      h("p", `${describeMemory(user)}. To leave it as it is, cancel and choose another name.`),
      renderField("The new user's memory", renderSelect({ name: "choice" }, MEMORY_CHOICES)),
    ],
    submitLabel: "Add the user",
    danger: true,
    action: ({ choice }) => addUser(choice),
  });
}

function describeMemory({ removed_at, conversations }) {
  const origin = removed_at
    ? `Removed on ${formatDate(removed_at)}`
    : "Removed earlier, or used only in a terminal or from Python";
  return `${origin} · ${formatCount(conversations, "conversation")}`;
}
