// View layout, with loading, empty and error states.

import { h, setChildren } from "./dom.js";
import { emitEvent } from "./events.js";
import { renderIcon } from "./icons.js";
import { renderButton, renderIconButton, renderRetryableError } from "./widgets.js";

const PAGE_SIZE = 50;

export function renderHeader(heading, ...actions) {
  const menu = renderIconButton("menu", "Menu", () => emitEvent("menu-requested"));
  menu.classList.add("menu");
  heading.tabIndex = -1;
  return h("header.bar", menu, heading, actions);
}

export function renderPage(title, content, ...actions) {
  return h(".view", renderHeader(h("h1", title), actions), h(".scroll", h(".column", content)));
}

/** `tabs` maps a route's last segment to a [title, render] pair. The first is the default. */
export function renderTabbedPage(title, tabs, { parts: [root, requestedTab], query }) {
  const currentTab = Object.hasOwn(tabs, requestedTab) ? requestedTab : Object.keys(tabs)[0];
  const links = Object.entries(tabs).map(([key, [name]]) =>
    h("a", { href: `#/${root}/${key}`, "aria-current": key === currentTab && "page" }, name),
  );
  return renderPage(title, [
    h("nav.tabs", { "aria-label": title }, links),
    tabs[currentTab][1](query),
  ]);
}

export function renderSection(title, text, ...content) {
  return h("section.card.padded", h("h2", title), h("p.muted", text), content);
}

export function renderEmptyState(iconName, title, text, ...actions) {
  return h(
    ".empty",
    h(".badge", renderIcon(iconName)),
    h("h2", title),
    h("p", text),
    h(".row", actions),
  );
}

/** `valuesByLabel` maps each card's label to its formatted value. */
export function renderStatistics(valuesByLabel) {
  const renderCard = ([label, value]) => h(".card", h("dt", label), h("dd", value));
  return h("dl.statistics", Object.entries(valuesByLabel).map(renderCard));
}

export const renderSpinner = () => h(".loading", { role: "status", "aria-label": "Loading" });

/** Returns an element that shows the result of `render`. Its `reload()` renders again. */
export function renderAsync(render) {
  const element = h(".stack", { tabindex: -1 }, renderSpinner());
  let latestRequestId = 0;
  element.reload = async () => {
    const requestId = ++latestRequestId;
    const content = await render(element.reload).catch((error) =>
      renderRetryableError(error, element.reload),
    );
    if (requestId !== latestRequestId) return;
    const hadFocus = element.contains(document.activeElement);
    setChildren(element, content);
    if (hadFocus) element.focus({ preventScroll: true });
  };
  element.reload();
  return element;
}

/** Returns a list that renders `items` in pages of PAGE_SIZE rows. */
export function renderPagedList(items, renderRow, name) {
  const list = h("ul.card.rows", { "aria-label": name });
  const moreButton = renderButton("Show more", () => {
    const firstRow = appendPage();
    firstRow.tabIndex = -1;
    firstRow.focus({ preventScroll: true });
  });
  const appendPage = () => {
    const rows = items.slice(list.children.length, list.children.length + PAGE_SIZE).map(renderRow);
    list.append(...rows);
    const remainingCount = items.length - list.children.length;
    moreButton.hidden = !remainingCount;
    setChildren(moreButton, `Show more (${remainingCount.toLocaleString()} left)`);
    return rows[0];
  };
  appendPage();
  return h(".stack.paged", list, moreButton);
}
