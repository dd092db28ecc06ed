// A conversation's messages, fetched a page at a time. Autoscrolls unless the user scrolls up.

import { getJson } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { renderEmptyState, renderSpinner } from "../lib/layout.js";
import { navigateTo } from "../lib/router.js";
import { renderButton, renderIconButton, renderRetryableError } from "../lib/widgets.js";

const NEAR_END_PX = 40;
const EMPTY_PAGE = { messages: [] };

export class Transcript {
  conversationId = null;
  #list = h(".stored");
  /** Turns that the server has not stored: running, failed, incognito, or an open question. */
  #unsavedList = h(".unsaved-turns");
  #content = h(".messages");
  #laterButton = null;
  #isAutoscrolling = true;
  #lastScrollTop = 0;
  #pendingLoad = Promise.resolve();
  #latestRequestId = 0;

  /** `footer` is shown after the stored messages. */
  constructor(renderMessage, footer) {
    setChildren(this.#content, this.#list, footer, this.#unsavedList);
    this.renderMessage = (message) =>
      Object.assign(renderMessage(message), { position: message.position });
    this.scroller = h(
      ".scroll",
      {
        role: "region",
        "aria-label": "Messages",
        tabindex: 0,
        onscroll: () => this.#handleScroll(),
      },
      this.#content,
    );
    this.jumpButton = renderIconButton("down", "Go to the latest message", () =>
      this.scrollToEnd(),
    );
    this.jumpButton.classList.add("jump");
    this.jumpButton.hidden = true;
    this.element = h(".transcript", this.scroller, this.jumpButton);
    // Expanding a disclosure must not scroll it out of view.
    this.#content.addEventListener("click", (event) => {
      if (event.target.closest("summary")) this.#isAutoscrolling = false;
    });
    const observer = new ResizeObserver(() => this.applyAutoscroll());
    observer.observe(this.#content);
    observer.observe(this.scroller);
  }

  showPlaceholder(element) {
    setChildren(this.#list, h(".placeholder", element));
  }

  /** The position of the last stored message on screen, or 0. */
  get lastPosition() {
    return [...this.#list.children].findLast(({ position }) => position)?.position ?? 0;
  }

  appendUnsaved(element, { scroll = true } = {}) {
    this.#unsavedList.append(element);
    this.#isAutoscrolling ||= scroll;
    this.applyAutoscroll();
  }

  clearUnsaved() {
    setChildren(this.#unsavedList);
  }

  /** Removes the unsaved turns that have a reply, except `keptElement`. */
  removeFinishedTurns(keptElement = null) {
    for (const element of this.#unsavedList.querySelectorAll(".finished"))
      if (element !== keptElement) element.remove();
  }

  removeMessagesAfter(position) {
    for (const element of [...this.#list.children])
      if (element.position > position || element === this.#laterButton) element.remove();
    this.#laterButton = null;
  }

  /** Replaces the messages after `position`. Resolves to their page, or null after an error. */
  async loadMessagesAfter(position) {
    const page = await this.#fetchPage({ after: position }).catch((error) =>
      error.status === 404 ? EMPTY_PAGE : null,
    );
    if (!page?.messages.length) return page;
    this.removeMessagesAfter(position);
    this.#list.querySelector(":scope > .placeholder")?.remove();
    this.#list.append(...page.messages.map(this.renderMessage));
    if (page.later)
      this.#list.append((this.#laterButton = this.#renderMoreButton("later", page.messages.at(-1))));
    return page;
  }

  applyAutoscroll() {
    if (this.#isAutoscrolling) this.scroller.scrollTop = this.scroller.scrollHeight;
    this.#lastScrollTop = this.scroller.scrollTop;
  }

  async scrollToEnd() {
    await this.#pendingLoad;
    if (this.#laterButton) await this.loadMessages(this.conversationId);
    this.#isAutoscrolling = true;
    this.applyAutoscroll();
  }

  /** Resolves to the page, or to null if the request failed or was superseded. */
  loadMessages(id, messageId = null, { highlight = true } = {}) {
    this.conversationId = id;
    if (!this.#list.firstChild) this.showPlaceholder(renderSpinner());
    return (this.#pendingLoad = this.#loadPage(messageId, highlight, ++this.#latestRequestId));
  }

  async #loadPage(messageId, highlight, requestId) {
    let page;
    try {
      page = await this.#fetchPage({ around: messageId });
    } catch (error) {
      if (requestId !== this.#latestRequestId) return null;
      this.#showLoadError(error, messageId);
      return error.status === 404 && !messageId ? EMPTY_PAGE : null;
    }
    if (requestId !== this.#latestRequestId) return null;
    const { messages, earlier, later } = page;
    const elements = messages.map(this.renderMessage);
    this.#laterButton = later ? this.#renderMoreButton("later", messages.at(-1)) : null;
    setChildren(
      this.#list,
      earlier && this.#renderMoreButton("earlier", messages[0]),
      elements,
      this.#laterButton,
    );
    if (!messages.length)
      this.showPlaceholder(renderEmptyState("chat", "No messages", "Write one to start."));
    const targetElement = elements[messages.findIndex(({ id }) => String(id) === messageId)];
    this.#isAutoscrolling = !targetElement;
    this.applyAutoscroll();
    targetElement?.classList.toggle("highlighted", highlight);
    targetElement?.scrollIntoView({
      block: targetElement.offsetHeight > this.scroller.clientHeight ? "start" : "center",
    });
    targetElement?.focus({ preventScroll: true });
    return page;
  }

  #showLoadError(error, messageId) {
    this.#laterButton = null;
    if (![404, 422].includes(error.status)) {
      return this.showPlaceholder(
        renderRetryableError(error, () => navigateTo(location.hash)),
      );
    }
    const [resourceName, href, text] = messageId
      ? ["message", `#/chat/${this.conversationId}`, "Open its conversation"]
      : ["conversation", "#/chat", "Start a new chat"];
    this.showPlaceholder(
      renderEmptyState(
        "search",
        `There is no such ${resourceName}`,
        "It may have been forgotten.",
        h("a.button", { href }, text),
      ),
    );
  }

  async #fetchPage(query) {
    const page = await getJson(`conversations/${encodeURIComponent(this.conversationId)}`, {
      html: true,
      ...query,
    });
    this.firstAgent = page.agent;
    return page;
  }

  #renderMoreButton(direction, boundaryMessage) {
    const isEarlier = direction === "earlier";
    const element = renderButton(`Show ${direction} messages`, async () => {
      const page = await this.#fetchPage({
        [isEarlier ? "before" : "after"]: boundaryMessage.position,
      });
      if (!element.parentNode) return;
      const elements = page.messages.map(this.renderMessage);
      const next = page[direction]
        ? [this.#renderMoreButton(direction, page.messages.at(isEarlier ? 0 : -1))]
        : [];
      const distanceFromBottom = this.scroller.scrollHeight - this.scroller.scrollTop;
      this.#isAutoscrolling = false;
      element.replaceWith(...(isEarlier ? [...next, ...elements] : [...elements, ...next]));
      if (isEarlier) this.scroller.scrollTop = this.scroller.scrollHeight - distanceFromBottom;
      else this.#laterButton = next[0] ?? null;
      elements.at(isEarlier ? -1 : 0)?.focus({ preventScroll: true });
    });
    return element;
  }

  #handleScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    const atEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
    // A streaming reply also increases the distance, but only the user decreases scrollTop.
    if (atEnd) this.#isAutoscrolling = !this.#laterButton;
    else if (scrollTop < this.#lastScrollTop) this.#isAutoscrolling = false;
    this.#lastScrollTop = scrollTop;
    this.jumpButton.hidden = this.#isAutoscrolling;
  }
}
