// Weights in the user's unit, with the server's rounding.

import { session } from "../lib/session.js";

const UNITS = { kg: { sizeInKg: 1, digits: 2 }, lb: { sizeInKg: 0.45359237, digits: 1 } };

export const getWeightUnit = () => session.user.weight_unit ?? "kg";

export const convertWeight = (kg) => kg / UNITS[getWeightUnit()].sizeInKg;

/** `options` are added to those of `Intl.NumberFormat`. */
export function formatWeight(kg, options = {}) {
  if (kg == null) return "–";
  const unit = getWeightUnit();
  const digits = { minimumFractionDigits: 1, maximumFractionDigits: UNITS[unit].digits };
  return `${convertWeight(kg).toLocaleString(undefined, { ...digits, ...options })} ${unit}`;
}
