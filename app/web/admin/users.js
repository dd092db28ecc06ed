// Users and their keys. A key is shown once, on creation.

import { deleteResource, getJson, patchJson, postJson } from "../lib/api.js";
import { showConfirmDialog, showDialog, showFormDialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { formatDate } from "../lib/format.js";
import { renderIcon } from "../lib/icons.js";
import { renderAsync, renderPagedList } from "../lib/layout.js";
import { session } from "../lib/session.js";
import {
  renderButton,
  renderCheckbox,
  renderCopyButton,
  renderField,
  renderInput,
} from "../lib/widgets.js";
import { renderRemovedUsers, showMemoryChoiceDialog } from "./removed.js";

const KEY_KIND_LABELS = { gateway: "Gateway", one_person: "One person" };

export function renderUsersTab() {
  return renderAsync(async (reload) => {
    const [users, removedUsers] = await Promise.all([
      getJson("admin/users"),
      getJson("admin/removed-users"),
    ]);
    const withReload = (operation) => async () => (await operation()) && reload();
    const note = h(
      "p.muted.grow",
      "Each user has a memory of their own. A key gives full access to it.",
    );
    const addButton = renderButton("New user", withReload(addUser), {
      kind: "primary",
      iconName: "plus",
    });
    return [
      h(".row", note, addButton),
      renderPagedList(users, (user) => renderUserRow(user, withReload), "Users"),
      renderRemovedUsers(removedUsers, withReload, restoreUser),
    ];
  });
}

function renderUserRow({ name, admin, keys }, withReload) {
  const path = `admin/users/${encodeURIComponent(name)}`;
  const isCurrentUser = name === session.user.name;
  const toggleAdmin = async () => {
    const text = admin
      ? "They keep their keys and their memory."
      : "They will be able to change agents, and to make a key for any user.";
    const changed = await showFormDialog({
      title: admin ? `Make ${name} an ordinary user?` : `Make ${name} an admin?`,
      body: h("p", text),
      submitLabel: "Change",
      action: () => patchJson(path, { admin: !admin }),
    });
    if (changed && isCurrentUser) location.reload();
    return changed;
  };
  const removeUser = () =>
    showConfirmDialog(
      `Remove ${name}?`,
      "Their keys stop working at once. Their memory stays until you erase it here.",
      "Remove",
      () => deleteResource(path),
    );
  const renderAction = (text, operation) =>
    renderButton(text, withReload(operation), { kind: "quiet", "aria-label": `${text}: ${name}` });
  return h(
    "li.user",
    h(
      ".row.grow",
      h("h2", name),
      admin && h("span.chip.accent", "Admin"),
      isCurrentUser && h("span.chip", "You"),
    ),
    h(
      ".tools",
      renderAction("New key", () => addKey(name)),
      renderAction(admin ? "Make ordinary" : "Make admin", toggleAdmin),
      renderAction("Remove", removeUser),
    ),
    h(
      "ul.key-list",
      keys.length
        ? keys.map((key) => renderKeyRow(key, withReload))
        : h("li.muted", "No key, so they can't sign in."),
    ),
  );
}

function renderKeyRow({ id, user_id, label, created_at, kind }, withReload) {
  const name = label || "Unnamed key";
  const revokeKey = () =>
    showConfirmDialog(
      "Revoke this key?",
      `“${name}” of ${user_id} stops working at once.`,
      "Revoke",
      () => deleteResource(`admin/keys/${id}`),
    );
  return h(
    "li",
    renderIcon("key"),
    h("span.grow", name, h("span.muted", ` · ${formatDate(created_at)}`)),
    KEY_KIND_LABELS[kind] && h("span.chip", KEY_KIND_LABELS[kind]),
    renderButton("Revoke", withReload(revokeKey), {
      kind: "quiet",
      "aria-label": `Revoke: ${name} of ${user_id}`,
    }),
  );
}

async function addUser() {
  const newKey = await showFormDialog({
    title: "New user",
    body: [
      renderField("Name", renderInput("name", { required: true, autocapitalize: "off" })),
      renderCheckbox("Admin", { name: "admin" }),
    ],
    submitLabel: "Add",
    action: async ({ name, admin }) => {
      const user = { name: name.trim(), admin: Boolean(admin) };
      const postUser = (existing_memory) => postJson("admin/users", { ...user, existing_memory });
      const removedUsers = await getJson("admin/removed-users");
      const removedUser = removedUsers.find(({ name }) => name === user.name);
      if (!removedUser) return postUser();
      const result = await showMemoryChoiceDialog(removedUser, postUser);
      if (!result) throw new Error(`${user.name} was not added. Choose another name.`);
      return result;
    },
  });
  return newKey && showNewKey(newKey);
}

async function restoreUser(name) {
  const newKey = await showFormDialog({
    title: `Restore ${name}?`,
    body: h("p", "They get a new key, which opens all of their memory."),
    submitLabel: "Restore",
    action: () => postJson("admin/users", { name, existing_memory: "restore" }),
  });
  return newKey && showNewKey(newKey);
}

async function addKey(user) {
  const newKey = await showFormDialog({
    title: `New key for ${user}`,
    body: renderField(
      "Label",
      renderInput("label", { placeholder: "phone" }),
      "It tells their keys apart.",
    ),
    submitLabel: "Make key",
    action: ({ label }) => postJson("admin/keys", { user, label: label.trim() }),
  });
  return newKey && showNewKey(newKey);
}

async function showNewKey({ user, key }) {
  const renderCopyableField = (name, value) => {
    const input = renderInput(null, { value, readonly: true, onfocus: () => input.select() });
    return h(
      ".row.inline",
      renderField(name, input),
      renderCopyButton(`Copy the ${name.toLowerCase()}`, value),
    );
  };
  await showDialog(`Key for ${user}`, (closeDialog) =>
    h(
      ".stack",
      h("p", "Copy it now. It can't be shown again."),
      renderCopyableField("Key", key),
      renderCopyableField("Sign-in link", `${location.origin}${location.pathname}#key=${key}`),
      h(
        "footer",
        renderButton("Done", () => closeDialog(), { kind: "primary" }),
      ),
    ),
  );
  return true;
}
