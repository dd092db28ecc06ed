// Selects the chat for a route. A busy or incognito chat outlives its view.

import { getJson } from "../lib/api.js";
import { subscribeToEvent } from "../lib/events.js";
import { renderAsync, renderPage } from "../lib/layout.js";
import { getMessageHref, getRoute } from "../lib/router.js";
import { Chat } from "./chat.js";

const UPKEEP_POLL_MS = 30_000;

const chats = new Set();
/** The chat of each history entry that has no conversation id, by the key in `history.state`. */
const chatsByEntry = new Map();
let incognitoChat = null;

export const hasIncognitoChat = () => Boolean(incognitoChat?.id);

export function renderChatView({ parts: [, routeId], query }) {
  // A new chat may have got its id after the user left its history entry.
  const id = routeId ?? chatsByEntry.get(history.state?.chatKey)?.id ?? null;
  for (const chat of chats) if (chat.hasEnded || !chat.hasPendingInput) chats.delete(chat);
  for (const [key, chat] of chatsByEntry) if (!chats.has(chat)) chatsByEntry.set(key, { id: chat.id });
  const chat = [...chats].find((cachedChat) => cachedChat.id === id) ?? new Chat({ id });
  chats.add(chat);
  if (!id) {
    const chatKey = Math.random();
    chatsByEntry.set(chatKey, chat);
    history.replaceState({ chatKey }, "");
  } else if (!routeId) history.replaceState(null, "", `#/chat/${id}`);
  if (!chat.isBusy) chat.restoreView(query.get("message"));
  return chat.element;
}

export function renderIncognitoView() {
  if (!incognitoChat || incognitoChat.hasEnded) incognitoChat = new Chat({ incognito: true });
  return incognitoChat.element;
}

/** Looks up the conversation of message `id` and redirects to it. */
export function renderMessageView({ parts: [, id] }) {
  const content = renderAsync(async () => {
    const message = await getJson(`messages/${encodeURIComponent(id)}`);
    if (getRoute().parts[1] === id)
      location.replace(getMessageHref(message.conversation_id, message.id));
  });
  return renderPage("Message", content);
}

const findShownChat = () => [...chats, incognitoChat].find((chat) => chat?.element.isConnected);
const refreshShownChat = () => document.hidden || findShownChat()?.refreshUpkeepResults();

setInterval(refreshShownChat, UPKEEP_POLL_MS);
document.addEventListener("visibilitychange", refreshShownChat);
subscribeToEvent("memory-forgotten", () => incognitoChat?.removeRecalledItems());
addEventListener("pagehide", () => incognitoChat?.endIncognito());
addEventListener("beforeunload", (event) => incognitoChat?.isBusy && event.preventDefault());
addEventListener("keydown", (event) => {
  const isHandled = event.defaultPrevented || event.isComposing || document.querySelector("dialog");
  if (event.key !== "Escape" || isHandled) return;
  findShownChat()?.stopReply();
});
