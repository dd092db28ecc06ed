// One conversation on the page. It runs turns, and keeps their text until the server has stored it.

import { getJson, sendRequest } from "../lib/api.js";
import { announceText, h } from "../lib/dom.js";
import { emitEvent } from "../lib/events.js";
import { navigateTo } from "../lib/router.js";
import { showToast } from "../lib/widgets.js";
import { confirmAndForget } from "../memory/forget.js";
import { renderStoredMessage } from "./actions.js";
import { removeApprovalControls } from "./approval.js";
import { buildAttachmentBodies } from "./attachments.js";
import { Composer } from "./composer.js";
import { createTurnId, TurnConnection } from "./connection.js";
import { attachEditor } from "./editor.js";
import { FactChanges } from "./facts.js";
import { renderFailure } from "./failure.js";
import { ChatHeader } from "./header.js";
import { createChatState, deleteChatState, loadChatState, saveChatState } from "./storage.js";
import { Transcript } from "./transcript.js";
import { Turn } from "./turn.js";
import { renderWelcome } from "./welcome.js";

const LABEL_CHARS = 120;
const ALREADY_REPLIED_STATUS = 410;
const INTERRUPTED_MESSAGE = "The reply was interrupted, and this turn was not saved.";

export class Chat {
  hasEnded = false;
  isBusy = false;
  #connection = null;
  #state;
  /** The Turn whose reply awaits an answer. */
  #question = null;

  constructor({ id = null, incognito = false }) {
    this.id = id;
    this.incognito = incognito;
    /** Whether the server has a message or a question here. If not, a turn starts a conversation. */
    this.hasHistory = Boolean(id);
    this.#state = incognito ? createChatState() : loadChatState(id);
    this.factChanges = new FactChanges(this);
    this.transcript = new Transcript(
      (message) => renderStoredMessage(this, message),
      this.factChanges.element,
    );
    this.composer = new Composer({
      draft: this.#state.draft,
      note: incognito ? "Incognito: it can recall, but nothing here is saved." : "",
      sendMessage: (text, attachments) => this.sendMessage(text, { attachments }),
      stopReply: () => this.stopReply(),
      onChange: () => this.#saveState(),
    });
    this.header = new ChatHeader(this);
    const onshown = () => {
      this.composer.updateControls();
      this.transcript.applyAutoscroll();
    };
    this.element = h(
      incognito ? ".view.incognito" : ".view",
      { onshown, onresume: ({ detail }) => this.isBusy || this.#resumeTurn(detail) },
      this.header.element,
      this.transcript.element,
      this.header.removedAgentNotice,
      this.composer.element,
    );
    this.header.render();
    if (!id)
      this.transcript.showPlaceholder(
        renderWelcome(incognito, (text) => this.composer.setDraft(this.composer.draft || text)),
      );
  }

  get hasPendingInput() {
    return this.isBusy || this.composer.hasInput || this.#state.turns.length > 0;
  }

  /** Shows the stored messages, the unsaved turns and any open question. */
  async restoreView(messageId = null) {
    this.#question = null;
    this.transcript.clearUnsaved();
    if (this.id) await this.loadMessages(messageId);
    if (this.isBusy) return;
    const turns = this.#state.turns.map((record) => new Turn(record));
    const runningTurn = turns.findLast(({ record }) => !record.failure?.isConfirmed);
    this.transcript.clearUnsaved();
    for (const turn of turns) {
      turn.record.failure ??= { message: INTERRUPTED_MESSAGE };
      this.transcript.appendUnsaved(turn.element, { scroll: !messageId });
      if (turn !== runningTurn) turn.showFailure(renderFailure(this, turn));
    }
    await (runningTurn ? this.#runTurn(runningTurn) : this.#loadQuestion());
  }

  /** Loads the latest stored messages, or those around `messageId`. */
  async loadMessages(messageId = null, options = {}) {
    this.#applyPage(await this.transcript.loadMessages(this.id, messageId, options));
  }

  /** Shows the title and facts that upkeep has written since the chat was loaded. */
  async refreshUpkeepResults() {
    if (this.incognito || this.isBusy || !this.hasHistory) return;
    const page = await getJson(`conversations/${this.id}`, { limit: 1 }).catch(() => null);
    if (page?.title && page.title !== this.header.title) {
      this.header.setTitle(page.title);
      emitEvent("conversations-changed");
    }
    await this.factChanges.loadChanges();
  }

  assertIdle() {
    if (this.isBusy) throw new Error("A reply is being written. Wait for it, or stop it.");
  }

  /** `replaced` is the stored message to branch from. `fields` are added to the request. */
  sendMessage(message, { replaced, ...fields } = {}) {
    this.assertIdle();
    const record = {
      id: createTurnId(),
      request: { message, replaces: replaced?.id, ...fields },
      replaced: replaced && { id: replaced.id, position: replaced.position },
      isAnswer: Boolean(this.#question),
      closesApproval: removeApprovalControls(this.element),
    };
    this.#state.turns.push(record);
    this.composer.focus();
    this.#runTurn(new Turn(record), { send: true });
  }

  stopReply() {
    this.#connection?.stopTurn();
  }

  async retryTurn(turn) {
    this.assertIdle();
    const { failure, request } = turn.record;
    if (failure.isConfirmed) return this.resendTurn(turn, request.message);
    // The turn may be running or stored. Its id keeps the server from running it twice.
    if (!(await this.#settleIfStored(turn))) this.#runTurn(turn, { send: true });
  }

  resendTurn(turn, message) {
    const { request, replaced } = turn.record;
    this.assertIdle();
    this.discardTurn(turn);
    this.sendMessage(message, { ...request, message, replaced });
  }

  discardTurn(turn) {
    turn.element.remove();
    this.#deleteRecord(turn.record);
  }

  /** Returns a function that opens an editor in `element`. Its text survives a reload. */
  attachEditor(element, key, originalText, onSubmit) {
    const onChange = () => this.#saveState();
    return attachEditor(element, { edits: this.#state.edits, key, originalText, onChange, onSubmit });
  }

  async forgetTarget(target, description) {
    if (!(await confirmAndForget(target, description))) return;
    if (target.conversation_id) {
      this.stopReply();
      this.hasEnded = true;
      deleteChatState(this.id);
      return navigateTo("#/chat");
    }
    delete this.#state.edits[target.message_id];
    await (this.isBusy ? this.loadMessages() : this.restoreView());
    this.composer.focus();
  }

  async endIncognito() {
    const { id } = this;
    this.stopReply();
    this.hasEnded = true;
    this.id = null;
    emitEvent("incognito-changed");
    // If this fails, the server drops the chat once it has been idle.
    if (id) await sendRequest("DELETE", `incognito/${id}`, { keepalive: true }).catch(() => {});
  }

  removeRecalledItems() {
    for (const disclosure of this.element.querySelectorAll(".recalled")) disclosure.remove();
  }

  #resumeTurn(resume) {
    this.sendMessage(undefined, { resume });
  }

  /** Sends `turn` or, without `send`, reconnects to it. */
  async #runTurn(turn, { send = false } = {}) {
    const { record } = turn;
    const connection = new TurnConnection(this.incognito ? null : record.id);
    this.#setConnection(connection);
    this.#question?.removeConfirmation();
    this.#question = record.failure = null;
    this.#saveState();
    turn.showProgress();
    try {
      await Promise.all([this.header.agentsLoaded, this.transcript.scrollToEnd()]);
      record.afterPosition ??= record.replaced
        ? record.replaced.position - 1
        : this.transcript.lastPosition;
      this.#saveState();
      this.transcript.removeMessagesAfter(record.afterPosition);
      this.transcript.appendUnsaved(turn.element);
      const reply = await connection.readReply(send && this.#buildBody(record), (name, data) =>
        name === "start" ? this.#setId(data.conversation_id) : turn.handleEvent(name, data),
      );
      turn.showReply(reply, this.header.agent);
      announceText(turn.replyText);
      await this.#handleReply(turn, reply);
    } catch (error) {
      await this.#handleTurnError(turn, error, { wasStopped: connection.wasStopped, send });
    } finally {
      this.#setConnection(null);
      this.#saveState();
    }
  }

  #buildBody({ request }) {
    const target = this.hasHistory ? { conversation_id: this.id } : { agent: this.header.agent };
    const attachments = buildAttachmentBodies(request.attachments);
    return { ...request, ...target, attachments, incognito: this.incognito, html: true };
  }

  #setId(id) {
    if (id === this.id || this.hasEnded) return;
    if (!this.incognito) deleteChatState(this.id);
    this.id = this.transcript.conversationId = id;
    if (this.incognito) {
      this.hasHistory = true;
      return emitEvent("incognito-changed");
    }
    if (this.element.isConnected) history.replaceState(null, "", `#/chat/${id}`);
    this.#saveState();
    this.header.render();
  }

  async #handleReply(turn, reply) {
    this.hasHistory = true;
    this.#deleteRecord(turn.record);
    if (!this.incognito) {
      if (turn.record.isAnswer) {
        // The answer may have confirmed a forget, which changes any earlier message.
        emitEvent("memory-forgotten");
        await this.loadMessages();
      }
      // The server has rewritten the paused reply.
      if (turn.record.closesApproval) await this.loadMessages();
      const isShown = reply.message_id != null && (await this.#loadNewMessages(turn));
      if (reply.message_id == null && turn.record.replaced) await this.loadMessages();
      this.transcript.removeFinishedTurns(isShown ? null : turn.element);
      emitEvent("conversations-changed");
    }
    if (reply.asks) this.#showQuestion(turn, reply);
  }

  async #handleTurnError(turn, error, { wasStopped, send }) {
    const { closesApproval, request } = turn.record;
    if (closesApproval && !this.incognito) await this.loadMessages();
    if ("resume" in request) {
      // It is never resent, since it could answer a later call. The stored reply has the outcome.
      this.discardTurn(turn);
      const isExpected = wasStopped || error.status === ALREADY_REPLIED_STATUS;
      return isExpected || showToast(error.message, { failed: true });
    }
    const hasServerReplied = error.status > 0;
    const isStored = await this.#settleIfStored(turn, error.status === ALREADY_REPLIED_STATUS);
    if (isStored) return;
    const message = !send && error.status === 404 ? INTERRUPTED_MESSAGE : error.message;
    turn.record.failure = {
      message,
      wasStopped: wasStopped || error.status === 499,
      hasExpired: this.incognito && error.status === 404 && Boolean(this.id),
      isConfirmed: this.incognito || (hasServerReplied && isStored === false),
    };
    turn.showFailure(renderFailure(this, turn));
    if (!this.element.isConnected && !this.hasEnded)
      showToast(`Your last message got no reply. ${message}`, { failed: true });
    if (error.status === 404) await this.header.refreshAgents();
    await this.#loadQuestion();
  }

  /** Replaces `turn` by its stored messages. Resolves to whether it did, or null if unknown. */
  async #settleIfStored(turn, hasReplied = false) {
    if (this.incognito || !this.id) return false;
    const { request, isAnswer } = turn.record;
    const messages = await this.#loadNewMessages(turn);
    const isRequest = ({ id, role, content }) =>
      role === "user" && id !== request.replaces && content === request.message;
    if (!hasReplied && !messages?.some(isRequest)) return messages && false;
    this.discardTurn(turn);
    this.transcript.removeFinishedTurns();
    if (isAnswer) await this.loadMessages();
    emitEvent("conversations-changed");
    await this.#loadQuestion();
    return true;
  }

  /** Resolves to the messages stored from the position of `turn` on, or null after an error. */
  async #loadNewMessages(turn) {
    const page = await this.transcript.loadMessagesAfter(turn.record.afterPosition ?? 0);
    this.#applyPage(page);
    return page && page.messages;
  }

  #applyPage(page) {
    if (!page) return;
    this.hasHistory = this.transcript.lastPosition > 0 || Boolean(page.opening || this.#question);
    this.header.agent = page.agent ?? this.header.agent;
    this.header.title = page.title || page.opening || "";
    this.#saveState();
    this.header.render();
    this.factChanges.loadChanges();
  }

  async #loadQuestion() {
    if (this.incognito || !this.id) return;
    const connection = this.#connection;
    const reply = await getJson(`conversations/${this.id}/question`).catch(() => null);
    if (!reply || this.#question || (this.#connection && this.#connection !== connection)) return;
    const turn = new Turn();
    turn.showReply(reply);
    this.transcript.removeFinishedTurns();
    this.transcript.appendUnsaved(turn.element);
    this.#showQuestion(turn, reply);
  }

  /** `reply` is the response that awaits an answer. */
  #showQuestion(turn, reply) {
    this.#question = turn;
    this.hasHistory = true;
    turn.showConfirmation(reply, (answer, fields) => this.sendMessage(answer, fields));
    this.#saveState();
    this.header.render();
  }

  #setConnection(connection) {
    this.#connection = connection;
    this.isBusy = this.composer.isBusy = Boolean(connection);
    this.header.render();
  }

  #deleteRecord(record) {
    this.#state.turns = this.#state.turns.filter((other) => other !== record);
    delete this.#state.edits[record.id];
    this.#saveState();
  }

  #saveState() {
    if (this.incognito || this.hasEnded) return;
    const state = this.#state;
    const label = this.#question ? "Open question" : state.turns[0]?.request.message;
    state.draft = this.composer.textarea.value;
    state.label = (!this.header.title && label?.slice(0, LABEL_CHARS)) || "";
    saveChatState(this.id, state);
  }
}
