// A message, with disclosures for a reply's reasoning, tool calls and recalled items.

import { h, setChildren } from "../lib/dom.js";
import {
  formatCount,
  formatDate,
  formatDateTime,
  formatLabel,
  formatSpeaker,
} from "../lib/format.js";
import { renderIcon } from "../lib/icons.js";
import { getMessageHref } from "../lib/router.js";
import { renderCopyButton } from "../lib/widgets.js";
import { isAwaitingApproval, renderApproval } from "./approval.js";
import { renderAttachmentNames } from "./attachments.js";

const policyOptions = { createHTML: (html) => html };
const replyPolicy = globalThis.trustedTypes?.createPolicy("reply", policyOptions) ?? policyOptions;

/** The page's only HTML sink. `html` must come from the server's Markdown renderer. */
export function setReplyHtml(element, html) {
  element.innerHTML = replyPolicy.createHTML(html);
  for (const block of element.querySelectorAll("pre")) {
    const wrapper = h(".code", renderCopyButton("Copy the code", block.textContent));
    block.tabIndex = 0; // Makes a wide code block scrollable by keyboard.
    block.replaceWith(wrapper);
    wrapper.prepend(block);
  }
  return element;
}

/** `actions` are buttons to show beside Copy. A reply is labelled unless it is `firstAgent`'s. */
export function renderMessage(message, actions, firstAgent) {
  const { role, name, content } = message;
  const isUserMessage = role === "user";
  const isPaused = isAwaitingApproval(message);
  const renderReply = () =>
    isPaused ? renderApproval(message) : setReplyHtml(h(".prose", { dir: "auto" }), message.html);
  return h(
    `article.message.${role}`,
    { tabindex: -1, "aria-label": formatSpeaker(name, role) },
    name && h(".speaker", name),
    message.agent && message.agent !== firstAgent && h(".speaker", message.agent),
    renderAttachmentNames(message.attachments),
    renderReasoning(message.reasoning),
    message.tool_calls?.slice(0, isPaused ? -1 : undefined).map(renderToolCall),
    isUserMessage ? h(".bubble", { dir: "auto" }, content) : renderReply(),
    renderRecalledItems(message.recalled),
    h(
      ".actions",
      h("time", { datetime: message.at }, formatDateTime(message.at)),
      renderCopyButton("Copy", content),
      actions,
    ),
  );
}

export function renderReasoning(text) {
  return (
    text &&
    renderDisclosure(".reasoning", "thought", "Reasoning", h("p.plain", { dir: "auto" }, text))
  );
}

export function renderToolCall({ name, arguments: args, result, failed }) {
  const title = [failed ? "Failed: " : "Used ", h("code", name)];
  const renderEntry = (term, text) => [h("dt", term), h("dd.plain", text)];
  const details = h(
    "dl",
    renderEntry("Arguments", JSON.stringify(args)),
    renderEntry("Result", result),
  );
  return renderDisclosure(failed ? ".failed" : "", failed ? "alert" : "tool", title, details);
}

export function renderRecalledItems(recalled = []) {
  if (!recalled.length) return null;
  const kinds = Object.entries(Object.groupBy(recalled, ({ kind }) => kind));
  const counts = kinds.map(([kind, { length }]) =>
    formatCount(length, kind).replace("summarys", "summaries"),
  );
  const list = h("ul");
  const element = renderDisclosure(".recalled", "memory", `Recalled ${counts.join(", ")}`, list);
  element.addEventListener("toggle", () => setChildren(list, recalled.map(renderRecalledItem)), {
    once: true,
  });
  return element;
}

function renderRecalledItem({
  kind,
  text,
  at,
  speaker: name,
  conversation_id,
  message_id,
  fact_id,
}) {
  const hasSourceMessage = message_id != null || conversation_id;
  const href = hasSourceMessage
    ? getMessageHref(conversation_id, message_id)
    : `#/memory/facts?ids=${fact_id}`;
  const sourceLabel = kind !== "message" ? formatLabel(kind) : name === "User" ? "You" : name;
  const origin = [sourceLabel, formatDate(at)].filter(Boolean).join(" · ");
  return h("li", h("a", { href }, h("small", origin), h("span", { dir: "auto" }, text)));
}

function renderDisclosure(classes, iconName, title, content) {
  return h(
    `details.disclosure${classes}`,
    h("summary", renderIcon(iconName), h("span", title)),
    content,
  );
}
