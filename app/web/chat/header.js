// A chat's title, agent and actions, and the offer to replace an agent that was removed.

import { getJson, patchJson } from "../lib/api.js";
import { showFormDialog } from "../lib/dialogs.js";
import { h, setChildren } from "../lib/dom.js";
import { emitEvent } from "../lib/events.js";
import { renderIcon } from "../lib/icons.js";
import { renderHeader } from "../lib/layout.js";
import { navigateTo } from "../lib/router.js";
import {
  renderButton,
  renderField,
  renderIconButton,
  renderInput,
  renderSelect,
  toOptions,
} from "../lib/widgets.js";

const DEFAULT_AGENT = "assistant";
const MAX_TITLE_CHARS = 200;

export class ChatHeader {
  title = "";
  removedAgentNotice = h(".notice.removed-agent", { role: "status", hidden: true });
  #agentNames = null;
  #heading = h("h1", { dir: "auto" });
  #toolbar = h(".row");
  element = renderHeader(this.#heading, this.#toolbar);

  constructor(chat) {
    this.chat = chat;
    this.agent = (!chat.id && localStorage.agent) || DEFAULT_AGENT;
    this.agentsLoaded = this.#loadAgents();
  }

  render() {
    const { incognito, id, hasHistory, isBusy } = this.chat;
    const hasStarted = hasHistory || isBusy;
    this.#heading.textContent = incognito
      ? "Incognito chat"
      : this.title || (id ? "Conversation" : "New chat");
    if (!hasStarted && this.#isAgentRemoved()) this.agent = DEFAULT_AGENT;
    setChildren(
      this.#toolbar,
      hasStarted ? this.#renderAgentChip() : this.#renderAgentSelect(),
      this.#renderActions(hasStarted),
    );
    this.#renderRemovedAgentNotice();
  }

  setTitle(title) {
    this.#heading.textContent = this.title = title;
  }

  async #loadAgents() {
    // Without the list, the default agent still works, and a turn reports any error.
    const agents = await getJson("agents").catch(() => null);
    this.#agentNames = agents?.map(({ name }) => name);
    const isUnchosen = !this.chat.id && !localStorage.agent;
    if (isUnchosen && agents?.[0].loaded) this.agent = agents[0].name;
    this.render();
  }

  #isAgentRemoved() {
    return this.#agentNames?.includes(this.agent) === false;
  }

  #renderAgentChip() {
    const attributes = { title: "This conversation's agent" };
    return h("span.chip", attributes, renderIcon("person"), h("span", this.agent));
  }

  #renderAgentSelect() {
    const onchange = (event) => (localStorage.agent = this.agent = event.target.value);
    const options = toOptions(this.#agentNames ?? [this.agent]);
    return renderSelect({ "aria-label": "Agent", title: "Agent", onchange }, options, this.agent);
  }

  #renderActions(hasStarted) {
    const { chat } = this;
    if (chat.incognito) {
      const exitIncognito = () => chat.endIncognito().then(() => navigateTo("#/chat"));
      return renderButton("End incognito", exitIncognito, { kind: "compact", iconName: "close" });
    }
    if (!hasStarted) {
      const attributes = { kind: "compact", iconName: "incognito" };
      return renderButton("Incognito", () => navigateTo("#/incognito"), attributes);
    }
    const forgetConversation = () =>
      chat.forgetTarget({ conversation_id: chat.id }, "this conversation");
    return (
      chat.hasHistory && [
        renderIconButton("edit", "Rename this conversation", () => this.#renameConversation()),
        renderIconButton("trash", "Forget this conversation", forgetConversation),
      ]
    );
  }

  async #renameConversation() {
    const input = renderInput("title", { value: this.title, maxlength: MAX_TITLE_CHARS, dir: "auto" });
    const hint = "Leave it empty to have a title written with the next summary.";
    const saved = await showFormDialog({
      title: "Rename this conversation",
      body: renderField("Title", input, hint),
      submitLabel: "Save",
      action: (values) => patchJson(`conversations/${this.chat.id}`, values),
    });
    if (!saved) return;
    const { title, opening } = await getJson(`conversations/${this.chat.id}`, { limit: 1 });
    this.setTitle(title || opening);
    emitEvent("conversations-changed");
  }

  #renderRemovedAgentNotice() {
    const { chat } = this;
    const isRemoved = !chat.incognito && !chat.isBusy && this.#isAgentRemoved();
    this.removedAgentNotice.hidden = !isRemoved;
    chat.composer.element.hidden = isRemoved;
    if (!isRemoved) return setChildren(this.removedAgentNotice);
    const options = toOptions(this.#agentNames);
    const select = renderSelect({ "aria-label": "Another agent" }, options, DEFAULT_AGENT);
    const replaceAgent = async () => {
      this.agent = (await patchJson(`conversations/${chat.id}`, { agent: select.value })).agent;
      this.render();
      chat.composer.focus();
    };
    setChildren(
      this.removedAgentNotice,
      h("p", `The agent ${this.agent} was removed. Another can continue this conversation.`),
      select,
      renderButton("Continue", replaceAgent, { kind: "primary" }),
    );
  }

  /** Reloads the agents, since one may have been removed while the chat was open. */
  refreshAgents() {
    return (this.agentsLoaded = this.#loadAgents());
  }
}
