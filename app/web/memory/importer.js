// History import. It continues while another view is shown.

import { adaptErrorMessage } from "../lib/advice.js";
import { getJson, getReadableFile, streamImport } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { emitEvent } from "../lib/events.js";
import { formatCount } from "../lib/format.js";
import { renderAsync } from "../lib/layout.js";
import {
  renderButton,
  renderError,
  renderField,
  renderForm,
  renderInput,
  renderSelect,
  renderSubmitButton,
  showToast,
  toOptions,
} from "../lib/widgets.js";

const STAGES = {
  uploading: "Step 1 of 3: uploading",
  storing: "Step 2 of 3: storing messages",
  embedding: "Step 3 of 3: indexing by meaning",
};

// The last report or error stays until the next import.
const status = h(".stack.status");
let isRunning = false;

addEventListener("beforeunload", (event) => isRunning && event.preventDefault());

export function renderImporter() {
  const importForm = renderAsync(async () => {
    const agents = toOptions((await getJson("agents")).map(({ name }) => name));
    const fileInput = renderInput(null, { type: "file", required: true });
    const file = renderField("File", fileInput);
    const agent = renderField("Recalled by", renderSelect({ name: "agent" }, agents, "assistant"));
    return renderForm(
      async (values) => runImport(await getReadableFile(fileInput), values.agent),
      h(".row.inline.upload", file, agent, renderSubmitButton("Import")),
    );
  });
  return [importForm, status];
}

async function runImport(file, agent) {
  if (isRunning) throw new Error("Another import is running. Wait for it, or stop it.");
  const abortController = new AbortController();
  const progressBar = h("progress", { "aria-label": "Import" });
  const stage = h("span.grow.small", { role: "status" });
  const percent = h("span.muted.small");
  const showProgress = ({ stage: name, done, total }) => {
    if (stage.textContent !== STAGES[name]) stage.textContent = STAGES[name];
    percent.textContent = total ? `${Math.floor((100 * done) / total)}%` : "";
    if (total) progressBar.value = done / total;
    else progressBar.removeAttribute("value");
  };
  showProgress({ stage: "uploading" });
  setChildren(
    status,
    h(
      ".row",
      stage,
      percent,
      renderButton("Stop", () => abortController.abort()),
    ),
    progressBar,
  );
  isRunning = true;
  try {
    setChildren(
      status,
      renderReport(
        await streamImport(
          file,
          { filename: file.name, agent },
          abortController.signal,
          showProgress,
        ),
      ),
    );
    if (!status.isConnected) showToast("The import has finished. Its report is under Your data.");
  } catch (error) {
    const text = abortController.signal.aborted
      ? "Stopped. Import the same file again to finish."
      : error.message;
    setChildren(status, renderError(text));
    if (!status.isConnected) showToast(`The import failed. ${text}`, { failed: true });
  } finally {
    isRunning = false;
    emitEvent("conversations-changed");
  }
}

function renderReport({
  messages,
  conversations,
  facts,
  measurements,
  differing,
  skipped,
  unreadable,
  embed_error,
}) {
  const added = [
    `${formatCount(messages, "message")} in ${formatCount(conversations, "conversation")}`,
    facts && formatCount(facts, "fact"),
    measurements && formatCount(measurements, "measurement"),
  ];
  const notes = [
    differing && `${differing} had the id or position of a different stored message. Both are kept.`,
    ...Object.entries(skipped).map(
      ([reason, number]) => `Skipped ${number.toLocaleString()}: ${reason}`,
    ),
    ...unreadable,
  ];
  return [
    h(
      ".notice.success",
      { role: "status" },
      h(
        "div",
        h("p", `Imported ${added.filter(Boolean).join(", ")}.`),
        notes.filter(Boolean).map((note) => h("p.small", note)),
      ),
    ),
    embed_error &&
      renderError(
        `Some can be found only by keyword so far. ${adaptErrorMessage(embed_error, 502)} Then import the file again.`,
      ),
  ];
}
