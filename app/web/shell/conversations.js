// The user's conversations, newest first, with a filter. More are fetched as the list is scrolled.

import { listUnsavedChats } from "../chat/storage.js";
import { getJson } from "../lib/api.js";
import { h, setAriaCurrent, setChildren } from "../lib/dom.js";
import { subscribeToEvent } from "../lib/events.js";
import { formatCount, formatDateTime, formatPeriod } from "../lib/format.js";
import { getRoute } from "../lib/router.js";
import { renderButton, renderInput, renderRetryableError } from "../lib/widgets.js";

const PAGE_SIZE = 50;
const FILTER_DELAY_MS = 150;

export function createConversationList() {
  const groups = h("div");
  const footer = h(".list-footer");
  const unsavedList = h("ul", { "aria-label": "Not saved yet" });
  const unsavedGroup = h("div", h("h2", "Not saved yet"), unsavedList);
  const list = h("nav.conversations", { "aria-label": "Conversations" }, unsavedGroup, groups, footer);
  const filter = renderInput("filter", {
    type: "search",
    placeholder: "Filter conversations",
    "aria-label": "Filter conversations",
    oninput: () => {
      clearTimeout(filterTimeout);
      filterTimeout = setTimeout(() => loadPage(0), FILTER_DELAY_MS);
    },
  });
  const moreButton = renderButton("Show more", () => loadPage(offset), { kind: "quiet" });
  const listedIds = new Set();
  let filterTimeout;
  let offset = 0;
  let latestRequestId = 0;

  const observer = new IntersectionObserver(
    (entries) => entries.at(-1).isIntersecting && moreButton.click(),
    { root: list, rootMargin: "400px" },
  );

  async function loadPage(pageOffset) {
    const requestId = ++latestRequestId;
    try {
      const conversations = await getJson("conversations", {
        limit: PAGE_SIZE,
        offset: pageOffset,
        q: filter.value.trim(),
      });
      if (requestId === latestRequestId) appendPage(pageOffset, conversations);
    } catch (error) {
      if (requestId === latestRequestId)
        setChildren(
          footer,
          renderRetryableError(error, () => loadPage(pageOffset)),
        );
    }
  }

  function appendPage(pageOffset, conversations) {
    if (!pageOffset) {
      listedIds.clear();
      setChildren(groups);
    }
    offset = pageOffset + conversations.length;
    // A turn in another tab shifts the pages, so a page may overlap the previous one.
    conversations.filter(({ id }) => !listedIds.has(id)).forEach(appendLink);
    showUnsavedChats();
    observer.disconnect();
    if (conversations.length < PAGE_SIZE) {
      const text = filter.value ? "No title matches." : "Your conversations will appear here.";
      setChildren(footer, !offset && h("p.muted.small", { role: "status" }, text));
    } else {
      if (!moreButton.isConnected) setChildren(footer, moreButton);
      observer.observe(moreButton);
    }
  }

  function appendLink({ id, agent, title, opening, messages, updated_at }) {
    const heading = formatPeriod(updated_at);
    if (groups.lastChild?.ariaLabel !== heading) {
      groups.append(h("h2", heading), h("ul", { "aria-label": heading }));
    }
    const tooltip = `${agent} · ${formatCount(messages, "message")} · ${formatDateTime(updated_at)}`;
    const link = renderLink(id, title || opening, tooltip);
    listedIds.add(id);
    groups.lastChild.append(h("li", link));
  }

  function showUnsavedChats() {
    const chats = listUnsavedChats().filter(({ id }) => !listedIds.has(id) && !filter.value);
    unsavedGroup.hidden = !chats.length;
    setChildren(
      unsavedList,
      chats.map(({ id, label }) => h("li", renderLink(id, label))),
    );
    markCurrentLink();
  }

  function markCurrentLink() {
    const currentHash = `#/chat/${getRoute().parts[1]}`;
    for (const link of list.querySelectorAll("a")) setAriaCurrent(link, link.hash === currentHash);
  }

  subscribeToEvent("conversations-changed", () => loadPage(0));
  subscribeToEvent("memory-forgotten", () => loadPage(0));
  subscribeToEvent("unsaved-chats-changed", showUnsavedChats);
  showUnsavedChats();
  loadPage(0);
  return { element: [filter, list], markCurrentLink };
}

const renderLink = (id, text, title) =>
  h("a.item", { href: `#/chat/${id}`, title }, h("span", { dir: "auto" }, text));
