// Routes are URL fragments, such as #/chat/ID?message=7. They contain ids, never user text.

export function getRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { parts: path.split("/").filter(Boolean), query: new URLSearchParams(query) };
}

/** Navigates to `hash`. If that is the current route, it is rendered again. */
export function navigateTo(hash) {
  if (location.hash !== hash) return location.assign(hash);
  history.replaceState(null, "");
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function getMessageHref(conversationId, messageId) {
  if (!conversationId) return `#/message/${messageId}`;
  return `#/chat/${conversationId}${messageId == null ? "" : `?message=${messageId}`}`;
}
