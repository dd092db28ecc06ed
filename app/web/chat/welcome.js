// The empty state of a chat.

import { h } from "../lib/dom.js";
import { renderEmptyState } from "../lib/layout.js";
import { renderButton } from "../lib/widgets.js";

const SUGGESTIONS = [
  ["Introduce yourself", "My name is "],
  ["Tell it something to keep", "Remember that "],
  ["Ask what it knows", "What do you know about me?"],
];

export function renderWelcome(incognito, setDraft) {
  if (incognito) {
    const text =
      "The agent can recall what it already knows, but nothing that you say here is saved. The chat is gone once you end it or reload the page.";
    return renderEmptyState("incognito", "You are incognito", text);
  }
  const element = renderEmptyState(
    "chat",
    "What's on your mind?",
    "Memorist remembers your conversations, and shows you what it recalled for each reply.",
    SUGGESTIONS.map(([name, text]) => renderButton(name, () => setDraft(text))),
  );
  element.append(
    h(
      "p.small",
      "Coming from ChatGPT or Claude? ",
      h("a", { href: "#/memory/data" }, "Import your history"),
    ),
  );
  return element;
}
