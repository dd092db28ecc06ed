// Modal dialogs. The browser traps the focus and restores it on close.

import { h } from "./dom.js";
import { renderButton, renderForm, renderIconButton, renderSubmitButton } from "./widgets.js";

const TEXT_TYPES = ["text", "textarea", "number"];

let dialogCount = 0;

/**
 * Shows `renderContent(close)`. Resolves to the argument of `close`, or null if dismissed.
 * Esc, the close button and navigation dismiss it if `mayDismiss()` resolves to true.
 */
export function showDialog(title, renderContent, mayDismiss = () => true) {
  return new Promise((resolve) => {
    const id = `dialog-${++dialogCount}`;
    const dismissDialog = async () => (await mayDismiss()) && closeDialog(null);
    const closeDialog = (result = null) => {
      element.close();
      element.remove();
      removeEventListener("hashchange", dismissDialog);
      resolve(result);
    };
    // The browser's own Esc handling can't be cancelled twice in a row.
    const onkeydown = (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      event.preventDefault();
      dismissDialog();
    };
    // Other close requests, such as a phone's back gesture, have already closed it.
    const onclose = () => {
      if (!element.isConnected) return;
      element.showModal();
      dismissDialog();
    };
    const element = h(
      "dialog",
      { "aria-labelledby": id, onkeydown, onclose },
      h("header", h("h2", { id }, title), renderIconButton("close", "Close", dismissDialog)),
      renderContent(closeDialog),
    );
    addEventListener("hashchange", dismissDialog);
    document.body.append(element);
    element.showModal();
    element.querySelector("input, textarea, select, footer button")?.focus();
  });
}

/**
 * A form that stays open until `action(values, data)` succeeds. Resolves to its result, or true.
 * It can't be cancelled while `action` runs, and asks before Esc discards typed text.
 */
export function showFormDialog({ title, body, submitLabel, danger = false, action = () => true }) {
  let form;
  let isRunning = false;
  const renderContent = (closeDialog) => {
    const cancelButton = renderButton("Cancel", () => isRunning || closeDialog());
    const runAction = async (...args) => {
      cancelButton.disabled = isRunning = true;
      try {
        closeDialog((await action(...args)) ?? true);
      } finally {
        cancelButton.disabled = isRunning = false;
      }
    };
    const submitButton = renderSubmitButton(submitLabel, danger ? "danger" : "primary");
    return (form = renderForm(runAction, body, h("footer", cancelButton, submitButton)));
  };
  const hasTypedText = () =>
    [...form.elements].some(
      ({ type, value, defaultValue }) => TEXT_TYPES.includes(type) && value !== defaultValue,
    );
  const confirmDiscard = () =>
    showConfirmDialog("Discard your changes?", "What you typed has not been saved.", "Discard");
  return showDialog(title, renderContent, () => !isRunning && (!hasTypedText() || confirmDiscard()));
}

export function showConfirmDialog(title, text, submitLabel, action) {
  return showFormDialog({ title, body: h("p", text), submitLabel, danger: true, action });
}
