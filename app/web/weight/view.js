// The weight view: statistics, chart and measurements.

import { deleteResource, getJson, postJson } from "../lib/api.js";
import { showConfirmDialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { DAY_MS, formatCount, formatDate, formatIsoDate } from "../lib/format.js";
import {
  renderAsync,
  renderEmptyState,
  renderPage,
  renderPagedList,
  renderStatistics,
} from "../lib/layout.js";
import {
  renderButton,
  renderField,
  renderForm,
  renderIconButton,
  renderInput,
  renderRadioGroup,
  renderSelect,
  renderSubmitButton,
  showToast,
} from "../lib/widgets.js";
import { savePreferences, WEIGHT_UNITS } from "../shell/preferences.js";
import { renderChart } from "./chart.js";
import { importReport, importWeights } from "./importer.js";
import { convertWeight, formatWeight, getWeightUnit } from "./units.js";

const PATH = "measurements/weight";
const DATE_CHECK_INTERVAL_MS = 60_000;
const RANGES = [
  [30, "Month"],
  [91, "3 months"],
  [365, "Year"],
  [0, "All"],
];

const getExample = () => (getWeightUnit() === "kg" ? "75.5" : "166.4");

export function renderWeightView() {
  let days = 0;
  const body = renderAsync(async (reload) => {
    const series = await getJson(PATH, {
      since: days ? formatIsoDate(new Date(Date.now() - days * DAY_MS).toISOString()) : null,
    });
    if (series.measurements.length) return renderOverview(series, reload);
    if (days)
      return renderEmptyState(
        "chart",
        "Nothing in this range",
        "Choose a longer one, or add today's weight.",
      );
    const text = `Add one above, import your scale's export, or tell the fitcoach agent “${getExample()} ${getWeightUnit()} today”.`;
    return renderEmptyState("chart", "No weights yet", text);
  });

  const range = renderRadioGroup("Range", RANGES, days, (selectedDays) => {
    days = selectedDays;
    body.reload();
  });
  const importButton = renderButton(
    "Import",
    async () => (await importWeights(PATH)) && body.reload(),
    { iconName: "upload" },
  );
  const content = [renderWeightForm(body.reload), importReport, h(".row", range), body];
  return renderPage("Weight", content, importButton);
}

function renderWeightForm(reload) {
  const value = renderInput("value", {
    type: "number",
    step: "any",
    min: 0,
    required: true,
    inputmode: "decimal",
    placeholder: getExample(),
  });
  const onchange = async () => {
    await savePreferences({ weight_unit: unit.value }).catch((error) =>
      showToast(error.message, { failed: true }),
    );
    unit.value = getWeightUnit();
    value.placeholder = getExample();
    await reload();
  };
  const unit = renderSelect({ onchange }, WEIGHT_UNITS, getWeightUnit());
  const date = renderInput("date", { type: "date", required: true });
  /** Moves the date on at midnight, unless the user has chosen another. */
  const updateToday = () => {
    const today = formatIsoDate();
    if (today === date.max) return;
    if (date.value === date.max) date.value = today;
    date.max = today;
  };
  const addWeight = async () => {
    const body = { value: value.valueAsNumber, unit: unit.value, date: date.value };
    const stored = await postJson(PATH, body);
    const suffix = stored.replaced ? `, replacing ${formatWeight(stored.replaced.value)}` : "";
    showToast(`Recorded ${formatWeight(stored.value)} for ${formatDate(stored.date)}${suffix}.`);
    value.value = "";
    await reload();
  };
  const fields = h(
    ".row.inline.weight-form",
    { onfocusin: updateToday, oninput: updateToday, onclick: updateToday },
    renderField("Weight", value),
    renderField("Unit", unit),
    renderField("Date", date),
    renderSubmitButton("Add"),
  );
  const intervalId = setInterval(
    () => (fields.isConnected ? updateToday() : clearInterval(intervalId)),
    DATE_CHECK_INTERVAL_MS,
  );
  updateToday();
  return renderForm(addWeight, fields);
}

function renderOverview({ measurements, mean, change, weekly_trend }, reload) {
  const statistics = {
    Latest: formatWeight(measurements.at(-1).value),
    Change: formatWeight(change, { signDisplay: "exceptZero" }),
    "Trend per week": formatWeight(weekly_trend, { signDisplay: "exceptZero" }),
    Average: formatWeight(mean),
  };
  const points = measurements.map(({ date, value }) => ({
    date,
    value: convertWeight(value),
    shown: formatWeight(value),
  }));
  const summary = `${formatCount(points.length, "measurement")} from ${formatDate(points[0].date)} to ${formatDate(points.at(-1).date)}`;
  return [
    renderStatistics(statistics),
    renderChart(points, weekly_trend == null ? null : convertWeight(weekly_trend) / 7, summary),
    renderPagedList(
      measurements.toReversed(),
      (measurement) => renderMeasurement(measurement, reload),
      "Measurements",
    ),
  ];
}

function renderMeasurement({ date, value }, reload) {
  const shown = formatWeight(value);
  const deleteWeight = async () => {
    const text = `${shown} on ${formatDate(date)} will be deleted.`;
    if (
      await showConfirmDialog("Delete this weight?", text, "Delete", () =>
        deleteResource(`${PATH}/${date}`),
      )
    )
      await reload();
  };
  return h(
    "li.dense",
    h("span.grow.muted", formatDate(date)),
    h("span", shown),
    renderIconButton("trash", "Delete", deleteWeight, formatDate(date)),
  );
}
