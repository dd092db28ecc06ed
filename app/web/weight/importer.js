// Importing a scale's export or a spreadsheet.

import { getReadableFile, sendRequest } from "../lib/api.js";
import { showFormDialog } from "../lib/dialogs.js";
import { h, setChildren } from "../lib/dom.js";
import { subscribeToEvent } from "../lib/events.js";
import { formatCount, formatDate } from "../lib/format.js";
import {
  renderCheckbox,
  renderField,
  renderIconButton,
  renderInput,
  renderSelect,
  showToast,
  toOptions,
} from "../lib/widgets.js";
import { formatWeight } from "./units.js";

const MAX_LISTED_LINES = 10;
const AUTOMATIC_OPTION = ["", "As the file says"];
const DATE_ORDER_LABELS = { dmy: "Day first", mdy: "Month first", ymd: "Year first" };
const FIELD_LABELS = {
  unit: "Unit",
  "date-order": "Date order",
  column: "Column",
  person: "Person",
  "skip-bad": "Skip bad lines",
};

/** The last import's report. It stays until it is dismissed, also while another view is shown. */
export const importReport = h(".stack.status");
subscribeToEvent("memory-forgotten", () => setChildren(importReport));

/** Resolves to whether a file was imported. */
export async function importWeights(path) {
  const options = h(
    "details.options",
    h("summary", "Options"),
    h(
      ".field-grid",
      renderField(
        FIELD_LABELS.unit,
        renderSelect({ name: "unit" }, [AUTOMATIC_OPTION, ...toOptions(["kg", "lb", "st"])]),
      ),
      renderField(
        FIELD_LABELS["date-order"],
        renderSelect({ name: "date_order" }, [
          AUTOMATIC_OPTION,
          ...Object.entries(DATE_ORDER_LABELS),
        ]),
      ),
      renderField(FIELD_LABELS.column, renderInput("column")),
      renderField(FIELD_LABELS.person, renderInput("person")),
      renderCheckbox(FIELD_LABELS["skip-bad"], { name: "skip_bad", value: "true" }),
    ),
  );
  const hint =
    "CSV, Excel, JSON or a zip, from Withings, Renpho, Garmin, Fitbit or your own sheet.";
  const fileInput = renderInput(null, { type: "file", required: true });
  const report = await showFormDialog({
    title: "Import weights",
    body: [renderField("File", fileInput, hint), options],
    submitLabel: "Import",
    action: async (query) => {
      const file = await getReadableFile(fileInput);
      try {
        return (
          await sendRequest("POST", `${path}/import`, {
            query: { ...query, filename: file.name },
            body: file,
          })
        ).json();
      } catch (error) {
        const message = replaceFlags(error.message);
        options.open ||= message !== error.message;
        throw new Error(message);
      }
    },
  });
  if (!report) return false;
  setChildren(importReport, renderReport(report));
  if (!importReport.isConnected) showToast("The import has finished. Its report is under Weight.");
  return true;
}

function renderReport(report) {
  const renderReplacement = ({ date, value, replaced }) =>
    h("li", `${formatDate(date)}: ${formatWeight(value)} replaced ${formatWeight(replaced.value)}`);
  const replacements = report.replacements.map(renderReplacement);
  return h(
    ".notice.success.report",
    { role: "status" },
    h(
      ".grow",
      h("p", formatReport(report)),
      replacements.length > 0 &&
        h("ul.small", { tabindex: 0, "aria-label": "Replaced weights" }, replacements),
    ),
    renderIconButton("close", "Dismiss the report", () => setChildren(importReport)),
  );
}

/** Replaces the command-line flags in the server's `message` with this form's field labels. */
function replaceFlags(message) {
  const flag = new RegExp(
    `--(${Object.keys(FIELD_LABELS).join("|")})(?: (dmy|mdy|ymd|kg|lb|st)\\b)?`,
    "g",
  );
  return message
    .replace(
      flag,
      (_, name, value) =>
        `“${FIELD_LABELS[name]}${value ? `: ${DATE_ORDER_LABELS[value] ?? value}` : ""}”`,
    )
    .replace(/\b([Aa])dd “/, (_, initial) => `${initial === "A" ? "C" : "c"}hoose “`);
}

function formatReport({ new: added, replaced, unchanged, superseded, skipped }) {
  const lines = `${skipped.slice(0, MAX_LISTED_LINES).join(", ")}${skipped.length > MAX_LISTED_LINES ? "…" : ""}`;
  const parts = [
    `Imported ${formatCount(added, "new weight")}`,
    replaced && `${replaced} replaced`,
    unchanged && `${unchanged} unchanged`,
    superseded && `${superseded} superseded on the same day`,
    skipped.length && `${formatCount(skipped.length, "line")} skipped (${lines})`,
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}
