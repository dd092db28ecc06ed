// The notice under a turn that was stopped or failed.

import { h } from "../lib/dom.js";
import { navigateTo } from "../lib/router.js";
import { renderButton, renderError } from "../lib/widgets.js";

/** `turn.record.failure` is { message, wasStopped, hasExpired, isConfirmed }. */
export function renderFailure(chat, turn) {
  const { id, request, failure } = turn.record;
  if (failure.hasExpired) {
    const restartChat = () => chat.endIncognito().then(() => navigateTo("#/incognito"));
    return renderError("This incognito chat has expired.", renderButton("Start another", restartChat));
  }
  const openEditor = chat.attachEditor(turn.userElement, id, request.message, (text) =>
    chat.resendTurn(turn, text),
  );
  const discardTurn = () => {
    chat.discardTurn(turn);
    chat.composer.focus();
  };
  const retryWithoutAttachments = () => {
    chat.assertIdle();
    request.attachments = [];
    return chat.retryTurn(turn);
  };
  const buttons = h(
    ".row",
    renderButton("Try again", () => chat.retryTurn(turn)),
    request.attachments?.length > 0 && renderButton("Send without files", retryWithoutAttachments),
    renderButton("Edit", openEditor),
    renderButton("Discard", discardTurn),
  );
  if (!failure.wasStopped || !failure.isConfirmed) return renderError(failure.message, buttons);
  const text = chat.incognito ? "Stopped." : "Stopped. This turn was not saved.";
  return h(".notice", { role: "status" }, h("p", text), buttons);
}
