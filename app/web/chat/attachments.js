// The files attached to a message: choosing them in the composer, and listing them in a message.

import { h, setChildren } from "../lib/dom.js";
import { renderIcon } from "../lib/icons.js";
import { renderIconButton, showToast } from "../lib/widgets.js";

const MAX_FILES = 20;
const MAX_BYTES = 11_000_000; // In base64, this fits the server's default body limit.

/** A chosen file. Only its name is enumerable, so its content never reaches browser storage. */
class Attachment {
  #base64;

  constructor(file, base64) {
    this.name = file.name;
    this.#base64 = base64;
  }

  get base64() {
    return this.#base64;
  }
}

export class AttachmentPicker {
  attachments = [];
  element = h("ul.attachments", { "aria-label": "Files to attach", hidden: true });

  constructor(onChange) {
    this.onChange = onChange;
    const onchange = async () => {
      const files = [...input.files];
      input.value = ""; // Choosing the same file again must fire another change event.
      await this.addFiles(files);
    };
    const attributes = { type: "file", multiple: true, hidden: true, "aria-label": "Choose files" };
    const input = h("input", { ...attributes, onchange });
    this.controls = [renderIconButton("attach", "Attach files", () => input.click()), input];
  }

  /** Attaches the files that are dropped on or pasted into `element`. */
  acceptFilesOn(element) {
    const handleTransfer = (event, { files }) => {
      if (!files.length) return;
      event.preventDefault();
      this.addFiles([...files]);
    };
    element.addEventListener("drop", (event) => handleTransfer(event, event.dataTransfer));
    element.addEventListener("dragover", (event) => {
      if (event.dataTransfer.types.includes("Files")) event.preventDefault();
    });
    element.addEventListener("paste", (event) => {
      // Office programs copy a picture of the selection together with its text.
      if (!event.clipboardData.getData("text/plain")) handleTransfer(event, event.clipboardData);
    });
  }

  async addFiles(files) {
    for (const file of files) {
      try {
        this.#validateLimits(file);
        const attachment = new Attachment(file, await readBase64(file));
        this.#setAttachments([...this.attachments, attachment]);
      } catch (error) {
        showToast(`${file.name} was not attached. ${error.message}`, { failed: true });
      }
    }
  }

  /** Returns the chosen attachments, and clears them. */
  takeAttachments() {
    const { attachments } = this;
    this.#setAttachments([]);
    return attachments;
  }

  #validateLimits(file) {
    const base64Chars = this.attachments.reduce((sum, { base64 }) => sum + base64.length, 0);
    if (!file.size) throw new Error("It is empty.");
    if (this.attachments.length >= MAX_FILES || base64Chars * 0.75 + file.size > MAX_BYTES)
      throw new Error(`A message takes ${MAX_FILES} files and ${MAX_BYTES / 1e6} MB.`);
  }

  #setAttachments(attachments) {
    this.attachments = attachments;
    const renderRemovable = (attachment) => {
      const remove = () => this.#setAttachments(attachments.filter((item) => item !== attachment));
      return renderItem(attachment.name, renderIconButton("close", "Remove", remove, attachment.name));
    };
    setChildren(this.element, attachments.map(renderRemovable));
    this.element.hidden = !attachments.length;
    this.onChange();
  }
}

/** Returns the request's `attachments`. Throws if a reload has dropped their content. */
export function buildAttachmentBodies(attachments = []) {
  return attachments.map(({ name, base64 }) => {
    if (!base64) throw new Error(`${name} was not kept when the page reloaded. Attach it again.`);
    return { name, base64 };
  });
}

export function renderAttachmentNames(names) {
  if (!names?.length) return null;
  const items = names.map((name) => renderItem(name));
  return h("ul.attachments", { "aria-label": "Attachments" }, items);
}

function renderItem(name, button) {
  return h("li", { title: name }, renderIcon("attach"), h("span", name), button);
}

function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(new Error("It can't be read."));
    reader.readAsDataURL(file);
  });
}
