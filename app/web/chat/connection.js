// The event stream of one turn. A turn with an id keeps running on the server without it.

import { deleteResource, streamTurn } from "../lib/api.js";

/** `crypto.randomUUID` is missing on plain HTTP, except on localhost. */
export function createTurnId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class TurnConnection {
  wasStopped = false;
  #hasStarted = false;
  #abortController = new AbortController();

  /** Without a `turnId`, a disconnect cancels the turn. */
  constructor(turnId) {
    this.turnId = turnId;
  }

  /** Starts the turn that `body` describes or, without one, follows it. Resolves to the reply. */
  readReply(body, onEvent) {
    const handleEvent = (name, data) => {
      if (name === "start") {
        this.#hasStarted = true;
        if (this.wasStopped) this.stopTurn();
      }
      onEvent(name, data);
    };
    const { signal } = this.#abortController;
    if (!body) return streamTurn("GET", `turns/${this.turnId}`, { signal }, handleEvent);
    const options = { body: { ...body, turn_id: this.turnId }, signal };
    return streamTurn("POST", "chat/stream", options, handleEvent);
  }

  /** The server knows a turn's id only from its `start` event on, so an earlier stop waits. */
  stopTurn() {
    const abort = () => this.#abortController.abort();
    this.wasStopped = true;
    if (!this.turnId) abort();
    else if (this.#hasStarted) deleteResource(`turns/${this.turnId}`).catch(abort);
  }
}
