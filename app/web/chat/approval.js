// The card of a tool call that waits for approval. Its controls dispatch a `resume` event.

import { h } from "../lib/dom.js";
import { renderButton, renderField, renderInput } from "../lib/widgets.js";

const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const isAwaitingApproval = ({ interrupts, asks }) => Boolean(interrupts?.length) && !asks;

/** Shows the interrupts' values as text, since Markdown could hide a part of them. */
export function renderApproval({ interrupts, tool_calls: toolCalls }) {
  const dispatchResume = async (detail) =>
    card.dispatchEvent(new CustomEvent("resume", { bubbles: true, detail }));
  const input = renderInput("answer", { placeholder: 'Such as 20 or "a text"' });
  const controls = h(
    ".message.approval-controls",
    h(
      ".row",
      renderButton("Approve", () => dispatchResume(true), { kind: "primary" }),
      renderButton("Decline", () => dispatchResume(false)),
    ),
    h(
      "details.disclosure",
      h("summary", h("span", "Another answer")),
      renderField("JSON value", input),
      renderButton("Send answer", async () => dispatchResume(parseAnswer(input.value))),
    ),
  );
  const card = h(
    ".message.question",
    { role: "group", "aria-label": "Approval" },
    h(".prose", h("p", h("code", toolCalls.at(-1)?.name), " needs your approval.")),
    interrupts.map(renderInterrupt),
    controls,
  );
  return card;
}

/** Removes the controls in `container`, and returns whether there were any. */
export function removeApprovalControls(container) {
  const elements = container.querySelectorAll(".approval-controls");
  for (const element of elements) element.remove();
  return elements.length > 0;
}

function renderInterrupt(value) {
  const isRecord = value?.constructor === Object && Object.keys(value).length > 0;
  const lines = isRecord
    ? Object.entries(value).map(([key, item]) => `${key}: ${formatValue(item)}`)
    : [formatValue(value)];
  return h("p.plain", { dir: "auto" }, lines.join("\n"));
}

/** Free text is refused, since a tool reads any string as true. */
function parseAnswer(text) {
  try {
    const value = JSON.parse(text);
    if (value !== null) return value;
  } catch {
    // Reported below.
  }
  throw new Error('Enter a JSON value other than null, such as 20 or "a text".');
}
