// The HTTP API. Every failure becomes an ApiError whose message is fit for display.

import { adaptErrorMessage } from "./advice.js";
import { emitEvent } from "./events.js";
import { session } from "./session.js";

const UNREACHABLE_MESSAGE = "The server can't be reached. Check your connection and the server.";
const CONNECTION_LOST_MESSAGE =
  "The connection was lost before the server had finished. Try again.";
const CHANGED_FILE_MESSAGE = "The file has changed since you chose it. Choose it again.";

export class ApiError extends Error {
  constructor(message, status = 0) {
    super(adaptErrorMessage(message, status));
    this.status = status;
  }
}

export const getJson = (path, query, options) => fetchJson("GET", path, { query, ...options });
export const postJson = (path, body) => fetchJson("POST", path, { body });
export const putJson = (path, body) => fetchJson("PUT", path, { body });
export const patchJson = (path, body) => fetchJson("PATCH", path, { body });
export const deleteResource = (path, query) => fetchJson("DELETE", path, { query });

export async function sendRequest(
  method,
  path,
  { query, body, key = session.key, ...options } = {},
) {
  const isFile = body instanceof Blob;
  const response = await mapNetworkError(
    fetch(buildUrl(path, query), {
      method,
      headers: {
        Authorization: `Bearer ${key}`,
        "Content-Type": isFile ? "application/octet-stream" : "application/json",
      },
      body: isFile ? body : JSON.stringify(body),
      ...options,
    }),
    UNREACHABLE_MESSAGE,
  );
  if (!response.ok) throw handleErrorResponse(response.status, await response.text(), key);
  return response;
}

/** Passes each server-sent event to `onEvent(name, data)`, and resolves to the data of `reply`. */
export async function streamTurn(method, path, options, onEvent) {
  const response = await sendRequest(method, path, options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const parser = new EventStreamParser("reply", onEvent);
  for (;;) {
    const { value, done } = await mapNetworkError(reader.read(), CONNECTION_LOST_MESSAGE);
    if (done) return parser.getResult();
    parser.parseChunk(value);
  }
}

/** Returns the file in `input`. A browser can't read one that changed after it was chosen. */
export async function getReadableFile(input) {
  const [file] = input.files;
  try {
    await file.slice(0, 1).arrayBuffer();
    return file;
  } catch {
    input.value = "";
    throw new Error(CHANGED_FILE_MESSAGE);
  }
}

/** Uploads `file` and resolves to the report. Only XMLHttpRequest exposes upload progress. */
export function streamImport(file, query, signal, onProgress) {
  const xhr = new XMLHttpRequest();
  const parser = new EventStreamParser("report", (name, data) => onProgress(data));
  let readOffset = 0;
  xhr.open("POST", buildUrl("import", query));
  xhr.setRequestHeader("Authorization", `Bearer ${session.key}`);
  xhr.setRequestHeader("Accept", "text/event-stream");
  xhr.setRequestHeader("Content-Type", "application/octet-stream");
  xhr.upload.onprogress = ({ loaded, total }) =>
    onProgress({ stage: "uploading", done: loaded, total });
  xhr.onprogress = () => {
    if (xhr.status === 200) parser.parseChunk(xhr.responseText.slice(readOffset));
    readOffset = xhr.responseText.length;
  };
  signal.addEventListener("abort", () => xhr.abort());
  xhr.send(file);
  return new Promise((resolve) => (xhr.onloadend = resolve)).then(() => {
    signal.throwIfAborted();
    if (!xhr.status) throw new ApiError(readOffset ? CONNECTION_LOST_MESSAGE : UNREACHABLE_MESSAGE);
    if (xhr.status !== 200) throw handleErrorResponse(xhr.status, xhr.responseText, session.key);
    xhr.onprogress();
    return parser.getResult();
  });
}

class EventStreamParser {
  #buffer = "";
  #result = new ApiError(CONNECTION_LOST_MESSAGE);

  constructor(resultEventName, onEvent) {
    this.resultEventName = resultEventName;
    this.onEvent = onEvent;
  }

  parseChunk(text) {
    const blocks = (this.#buffer + text).split("\n\n");
    this.#buffer = blocks.pop();
    for (const block of blocks) {
      const [, name, payload] = /^event: (\w+)\ndata: (.*)$/s.exec(block) ?? [];
      if (!name) continue;
      const data = JSON.parse(payload);
      if (name === "error") this.#result = new ApiError(data.detail, data.status);
      else if (name === this.resultEventName) this.#result = data;
      else this.onEvent(name, data);
    }
  }

  getResult() {
    if (this.#result instanceof ApiError) throw this.#result;
    return this.#result;
  }
}

async function fetchJson(method, path, options) {
  const response = await sendRequest(method, path, options);
  return response.status === 204 ? null : mapNetworkError(response.json(), CONNECTION_LOST_MESSAGE);
}

function buildUrl(path, query = {}) {
  const parameters = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `api/${path}${parameters.length ? "?" : ""}${new URLSearchParams(parameters)}`;
}

async function mapNetworkError(promise, message) {
  try {
    return await promise;
  } catch (error) {
    throw error.name === "AbortError" ? error : new ApiError(message);
  }
}

function handleErrorResponse(status, text, key) {
  if (status === 401 && key === session.key) emitEvent("unauthorized");
  try {
    return new ApiError(JSON.parse(text).detail, status);
  } catch {
    return new ApiError(`The server answered with status ${status}. Try again.`, status);
  }
}
