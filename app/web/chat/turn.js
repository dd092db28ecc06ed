// A message and its reply, as the reply streams in.

import { h, setChildren } from "../lib/dom.js";
import { renderButton } from "../lib/widgets.js";
import { renderMessage, renderReasoning, renderToolCall, setReplyHtml } from "./message.js";

const TEXT_BLOCKS = "p, li, code, td, th, h1, h2, h3, h4, h5, h6";

export class Turn {
  #disclosures = h(".disclosures");
  #prose = h(".prose", { dir: "auto" });
  #typingIndicator = h(
    ".typing-indicator",
    { role: "status", "aria-label": "Replying" },
    h("i"),
    h("i"),
    h("i"),
  );
  #confirmation = h(".row");
  #reasoning = null;
  #trailingSpace = "";

  /** `record` is the turn's entry in the chat's state. A restored question has none. */
  constructor(record = null) {
    this.record = record;
    const { message: content } = record?.request ?? {};
    const at = new Date().toISOString();
    const attachments = record?.request.attachments?.map(({ name }) => name);
    this.userElement = content && renderMessage({ role: "user", content, at, attachments });
    this.replyElement = h("article.message.assistant", { "aria-label": "Assistant" });
    this.element = h(".turn", this.userElement, this.replyElement);
  }

  showProgress() {
    this.#reasoning = null;
    this.element.classList.remove("unsaved");
    this.replyElement.ariaBusy = "true";
    setChildren(
      this.replyElement,
      setChildren(this.#disclosures),
      setChildren(this.#prose),
      this.#typingIndicator,
    );
  }

  get replyText() {
    return this.replyElement.querySelector(".prose").textContent;
  }

  handleEvent(name, data) {
    if (name === "text") {
      this.#appendText(data.text);
      this.#trailingSpace = /\s$/.test(data.text) ? " " : "";
    }
    if (name === "html") {
      setReplyHtml(this.#prose, data.html);
      this.#appendText(this.#trailingSpace); // Rendering trims trailing whitespace.
    }
    if (name === "reasoning") this.#appendReasoning(data.text);
    if (name === "tool") this.#disclosures.append(renderToolCall(data));
    if (name === "tool" || name === "retraction") setChildren(this.#prose);
  }

  showReply(reply, firstAgent) {
    const at = new Date().toISOString();
    const message = { ...reply, role: "assistant", content: reply.response, at };
    const finalElement = renderMessage(message, null, firstAgent);
    if (this.#reasoning?.open) finalElement.querySelector(".reasoning")?.setAttribute("open", "");
    this.replyElement.replaceWith(finalElement);
    this.replyElement = finalElement;
    this.element.classList.add("finished");
  }

  showFailure(notice) {
    this.#typingIndicator.remove();
    this.replyElement.ariaBusy = null;
    this.replyElement.append(notice);
    this.element.classList.add("unsaved");
  }

  /** Shows the buttons that answer `reply`. They call `onAnswer(message, requestFields)`. */
  showConfirmation(reply, onAnswer) {
    const yesButton = renderButton("Yes, forget it", () => onAnswer("yes"), { kind: "danger" });
    setChildren(
      this.#confirmation,
      yesButton,
      renderButton("No, keep it", () => onAnswer("no")),
    );
    this.replyElement.classList.add("question");
    this.replyElement.querySelector(".actions").replaceWith(this.#confirmation);
  }

  removeConfirmation() {
    this.#confirmation.remove();
  }

  /** Appends `text` unformatted, until the next `html` event replaces it. */
  #appendText(text) {
    const blocks = [...this.#prose.querySelectorAll(TEXT_BLOCKS)];
    const last = blocks.findLast((block) => !block.matches(":not(pre) > code"));
    (last ?? this.#prose).append(text);
  }

  #appendReasoning(text) {
    if (this.#reasoning) this.#reasoning.querySelector("p").append(text);
    else if (text) this.#disclosures.prepend((this.#reasoning = renderReasoning(text)));
  }
}
