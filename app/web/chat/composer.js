// The message input. Its button sends the message, or stops a streaming reply.

import { h, setChildren } from "../lib/dom.js";
import { renderIcon } from "../lib/icons.js";
import { AttachmentPicker } from "./attachments.js";

const ATTACHMENT_ONLY_TEXT = "(See the attachment.)";
const KEYBOARD_HINT = "Enter sends. Shift+Enter starts a new line. Esc stops a reply.";

/** A touch keyboard has no Shift+Enter, so there Enter starts a new line. */
export const isSendKey = ({ key, shiftKey, isComposing }) =>
  key === "Enter" && !shiftKey && !isComposing && !matchMedia("(pointer: coarse)").matches;

export class Composer {
  #isBusy = false;

  constructor({ draft, note, sendMessage, stopReply, onChange }) {
    this.onChange = onChange;
    const submitDraft = () => {
      if (this.#isBusy || !this.hasInput) return;
      const text = this.draft || ATTACHMENT_ONLY_TEXT;
      this.setDraft("");
      sendMessage(text, this.picker.takeAttachments());
    };
    const onkeydown = (event) => {
      if (!isSendKey(event)) return;
      event.preventDefault();
      submitDraft();
    };
    this.textarea = h("textarea", {
      rows: 1,
      dir: "auto",
      placeholder: "Write a message",
      "aria-label": "Message",
      onkeydown,
      oninput: () => this.#handleChange(),
    });
    this.textarea.value = draft;
    this.button = h("button.button.primary.square", {
      // The second click of a double-click would undo the first.
      onclick: ({ detail }) => detail < 2 && (this.#isBusy ? stopReply() : submitDraft()),
    });
    this.picker = new AttachmentPicker(() => this.updateControls());
    this.element = h(
      ".composer",
      this.picker.element,
      h(".box", this.picker.controls, this.textarea, this.button),
      h(note ? "p" : "p.keys", note || KEYBOARD_HINT),
    );
    this.picker.acceptFilesOn(this.element);
    this.isBusy = false;
  }

  get draft() {
    return this.textarea.value.trim();
  }

  get hasInput() {
    return Boolean(this.draft || this.picker.attachments.length);
  }

  set isBusy(isBusy) {
    this.#isBusy = isBusy;
    this.button.title = this.button.ariaLabel = isBusy ? "Stop" : "Send";
    setChildren(this.button, renderIcon(isBusy ? "stop" : "send"));
    this.updateControls();
  }

  setDraft(text) {
    this.textarea.value = text;
    this.#handleChange();
    this.focus();
  }

  focus() {
    this.textarea.focus();
  }

  #handleChange() {
    this.updateControls();
    this.onChange();
  }

  updateControls() {
    this.button.ariaDisabled = String(!this.#isBusy && !this.hasInput);
    this.textarea.style.height = "";
    if (this.textarea.value && this.textarea.isConnected)
      this.textarea.style.height = `${this.textarea.scrollHeight}px`;
  }
}
