// A chat's unsaved state in localStorage, by user and conversation. Signing out removes it.

import { emitEvent } from "../lib/events.js";
import { getUserStoragePrefix, session } from "../lib/session.js";
import { showToast } from "../lib/widgets.js";

const NEW_CHAT_KEY = "new";

const getKey = (conversationId) => `${getUserStoragePrefix()}${conversationId ?? NEW_CHAT_KEY}`;

/**
 * `edits` has the text of each open editor, by message or turn id. `turns` are running or failed.
 * `label` names the chat in the sidebar while the server has no message of it.
 */
export const createChatState = () => ({ draft: "", edits: {}, turns: [], label: "" });

export function loadChatState(conversationId) {
  return { ...createChatState(), ...JSON.parse(localStorage.getItem(getKey(conversationId))) };
}

export function saveChatState(conversationId, state) {
  if (!session.key) return;
  const [key, json] = [getKey(conversationId), JSON.stringify(state)];
  const hasLabelChanged = loadChatState(conversationId).label !== state.label;
  try {
    if (json === JSON.stringify(createChatState())) localStorage.removeItem(key);
    else localStorage.setItem(key, json);
  } catch {
    showToast("The browser's storage is full, so a reload would lose this text.", { failed: true });
  }
  if (hasLabelChanged) emitEvent("unsaved-chats-changed");
}

export const deleteChatState = (conversationId) => saveChatState(conversationId, createChatState());

/** Returns the { id, label } of each chat whose first turn is not stored yet. */
export function listUnsavedChats() {
  const prefix = getUserStoragePrefix();
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(prefix) && key !== getKey(null))
    .map((key) => key.slice(prefix.length))
    .map((id) => ({ id, label: loadChatState(id).label }))
    .filter(({ label }) => label);
}
