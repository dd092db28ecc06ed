// A stored message with its actions: edit, regenerate, switch branch and forget.

import { getJson, patchJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { emitEvent } from "../lib/events.js";
import { renderIconButton } from "../lib/widgets.js";
import { renderMessage } from "./message.js";

export function renderStoredMessage(chat, message) {
  const forgetMessage = () => chat.forgetTarget({ message_id: message.id }, "this message");
  const isUserMessage = message.role === "user";
  const actions = [
    isUserMessage
      ? renderIconButton("edit", "Edit this message", () => openEditor())
      : renderIconButton("refresh", "Regenerate", () => regenerateReply(chat, message)),
    renderIconButton("trash", "Forget this message", forgetMessage),
    message.branches.length > 1 && renderBranchPager(chat, message),
  ];
  const element = renderMessage(message, actions, chat.transcript.firstAgent);
  const openEditor =
    isUserMessage &&
    chat.attachEditor(element, message.id, message.content, (text) =>
      chat.sendMessage(text, { replaced: message }),
    );
  return element;
}

async function regenerateReply(chat, { position }) {
  const { messages } = await getJson(`conversations/${chat.id}`, { before: position, limit: 1 });
  const [request] = messages;
  if (request?.role !== "user" || request.position !== position - 1)
    throw new Error("No message of yours precedes this reply, so it can't be regenerated.");
  chat.sendMessage(request.content, { replaced: request });
}

function renderBranchPager(chat, { id, branches }) {
  const index = branches.indexOf(id);
  const renderStep = (iconName, name, branch) => {
    const switchBranch = async () => {
      if (branch == null) return;
      chat.assertIdle();
      await patchJson(`conversations/${chat.id}`, { branch });
      emitEvent("conversations-changed");
      await chat.loadMessages(String(branch), { highlight: false });
    };
    const button = renderIconButton(iconName, name, switchBranch);
    button.ariaDisabled = String(branch == null);
    return button;
  };
  return h(
    ".branches",
    { role: "group", "aria-label": `Version ${index + 1} of ${branches.length}` },
    renderStep("left", "Previous version", branches[index - 1]),
    h("span", `${index + 1} / ${branches.length}`),
    renderStep("right", "Next version", branches[index + 1]),
  );
}
