// The user's time zone and weight unit, which the server stores for every interface.

import { patchJson } from "../lib/api.js";
import { showFormDialog } from "../lib/dialogs.js";
import { emitEvent } from "../lib/events.js";
import { navigateTo } from "../lib/router.js";
import { session } from "../lib/session.js";
import { renderField, renderSelect, toOptions } from "../lib/widgets.js";

export const WEIGHT_UNITS = toOptions(["kg", "lb"]);

const getBrowserZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

export async function savePreferences(changes) {
  session.user = await patchJson("me", changes);
}

/** Stores the browser's zone, and the unit that 0.1.0 kept in it, unless the user has their own. */
export async function adoptBrowserPreferences() {
  const { has_own_timezone, weight_unit } = session.user;
  const timezone = has_own_timezone ? undefined : getBrowserZone();
  const unit = weight_unit ? undefined : localStorage.unit;
  localStorage.removeItem("unit");
  // If the server does not know the zone, its own applies.
  if (timezone || unit) await savePreferences({ timezone, weight_unit: unit }).catch(() => {});
}

export async function showPreferencesDialog() {
  const { timezone, weight_unit } = session.user;
  const zones = new Set([...Intl.supportedValuesOf("timeZone"), "UTC", getBrowserZone(), timezone]);
  const saved = await showFormDialog({
    title: "Settings",
    body: [
      renderField(
        "Time zone",
        renderSelect({ name: "timezone" }, toOptions([...zones].sort()), timezone),
        `It decides which day is today. This browser is in ${getBrowserZone()}.`,
      ),
      renderField("Weight unit", renderSelect({ name: "weight_unit" }, WEIGHT_UNITS, weight_unit)),
    ],
    submitLabel: "Save",
    action: savePreferences,
  });
  if (!saved) return;
  emitEvent("conversations-changed");
  navigateTo(location.hash);
}
