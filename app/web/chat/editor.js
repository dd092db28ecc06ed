// Edits a sent message in place, so that the composer's draft is untouched.

import { h } from "../lib/dom.js";
import { renderButton, renderForm, renderSubmitButton } from "../lib/widgets.js";
import { isSendKey } from "./composer.js";

/**
 * Adds an editor to the message `element`, and returns a function that opens it.
 * `edits[key]` holds the text while it is open. `onSubmit(text)` throws to keep it open.
 */
export function attachEditor(element, { edits, key, originalText, onChange, onSubmit }) {
  let form = null;

  function setText(text) {
    if (text == null) delete edits[key];
    else edits[key] = text;
    onChange();
  }

  function closeEditor() {
    form.remove();
    form = null;
    element.classList.remove("editing");
    setText(null);
  }

  function cancelEdit() {
    closeEditor();
    element.focus();
  }

  function renderEditor() {
    const onkeydown = (event) => {
      if (isSendKey(event)) form?.requestSubmit();
      else if (event.key === "Escape" && textarea.value === originalText) cancelEdit();
      else return;
      event.preventDefault();
    };
    const textarea = h(
      "textarea",
      {
        rows: 3,
        dir: "auto",
        required: true,
        "aria-label": "Edited message",
        onkeydown,
        oninput: () => setText(textarea.value),
      },
      edits[key] ?? originalText,
    );
    const submitEdit = async () => {
      if (!textarea.value.trim()) throw new Error("The message is empty. Write some text.");
      onSubmit(textarea.value.trim());
      closeEditor();
    };
    const buttons = h(".row", renderButton("Cancel", cancelEdit), renderSubmitButton("Resend"));
    form = renderForm(submitEdit, textarea, buttons);
    element.classList.add("editing");
    element.append(form);
  }

  if (key in edits) renderEditor();
  return () => {
    if (!form) renderEditor();
    const textarea = form.querySelector("textarea");
    textarea.focus();
    textarea.selectionStart = textarea.value.length;
  };
}
