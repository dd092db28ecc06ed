// The facts that a conversation added or ended, each with its source and an undo.

import { getJson, postJson } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { renderIcon } from "../lib/icons.js";
import { getMessageHref } from "../lib/router.js";
import { renderButton, showToast } from "../lib/widgets.js";

export class FactChanges {
  #summary = h("span");
  #list = h("ul.card.rows", { "aria-label": "Changes to your facts" });
  #renderedJson = "[]";
  element = h(
    "details.disclosure.fact-changes",
    { open: true, hidden: true },
    h("summary", renderIcon("memory"), this.#summary),
    this.#list,
  );

  constructor(chat) {
    this.chat = chat;
  }

  /** After an error the list stays as it is, since the transcript reports the same one. */
  async loadChanges() {
    const { id, incognito, hasHistory } = this.chat;
    if (incognito || !id) return;
    const changes = hasHistory ? await getJson(`conversations/${id}/facts`).catch(() => null) : [];
    if (!changes || JSON.stringify(changes) === this.#renderedJson) return;
    this.#renderedJson = JSON.stringify(changes);
    const endedCount = changes.flatMap(({ ended }) => ended).length;
    this.#summary.textContent = `Learned ${formatCount(changes.length, "fact")} here${endedCount ? `, and ended ${endedCount}` : ""}`;
    this.element.hidden = !changes.length;
    setChildren(
      this.#list,
      changes.map((change) => this.#renderChange(change)),
    );
  }

  #renderChange({ fact, ended }) {
    const undoChange = async () => {
      await postJson(`facts/${fact.id}/undo`);
      showToast(ended.length ? "Undone. The earlier fact is current again." : "Undone.");
      await this.loadChanges();
      this.chat.composer.focus();
    };
    const renderEnded = (endedFact) =>
      h("p.muted", "Ended: ", h("bdi", endedFact.text), " ", renderSource(endedFact));
    return h(
      "li",
      h(
        ".grow.fact",
        h("p", h("bdi", fact.text), " ", renderSource(fact)),
        ended.map(renderEnded),
      ),
      renderButton("Undo", undoChange, { kind: "quiet", "aria-label": `Undo: ${fact.text}` }),
    );
  }
}

function renderSource({ quote, conversation_id, message_id }) {
  if (message_id == null) return h("small", "(entered by you)");
  const href = getMessageHref(conversation_id, message_id);
  return h("a.source", { href, title: "Open the message" }, h("q", { dir: "auto" }, quote));
}
