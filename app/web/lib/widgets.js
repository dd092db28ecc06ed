// Buttons, fields and forms.

import { h, setChildren } from "./dom.js";
import { renderIcon } from "./icons.js";

const TOAST_MS = 5000;

let fieldCount = 0;

export function showToast(text, { failed = false } = {}) {
  const message = h(
    failed ? ".toast.failed" : ".toast",
    renderIcon(failed ? "alert" : "check"),
    h("span", text),
  );
  const container = setChildren(document.getElementById("toasts"), message);
  // Reopening the popover moves it above any dialog in the top layer.
  container.togglePopover(false);
  container.togglePopover(true);
  setTimeout(() => message.remove(), failed ? 2 * TOAST_MS : TOAST_MS);
}

export function renderError(text, ...actions) {
  return h(".error-alert", { role: "alert" }, renderIcon("alert"), h("p", text), actions);
}

export const renderRetryableError = (error, retry) =>
  renderError(error.message, renderButton("Try again", retry));

/** Runs one `operation` at a time. Unlike `disabled`, `aria-busy` keeps the keyboard focus. */
async function runExclusive(control, operation) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await operation();
  } finally {
    control.ariaBusy = null;
  }
}

/** `kind` is a class: primary, danger or quiet. A failure of `action` shows as a toast. */
export function renderButton(text, action, { kind, iconName, ...attributes } = {}) {
  const onclick = () =>
    runExclusive(element, action).catch((error) => showToast(error.message, { failed: true }));
  const element = h(
    `button.button${kind ? `.${kind}` : ""}`,
    { type: "button", onclick, ...attributes },
    iconName && renderIcon(iconName),
    text && h("span", text),
  );
  return element;
}

export function renderIconButton(iconName, name, action, subject) {
  const accessibleName = subject ? `${name}: ${subject}` : name;
  return renderButton(null, action, {
    kind: "quiet.square",
    iconName,
    title: name,
    "aria-label": accessibleName,
  });
}

export function renderCopyButton(name, text) {
  return renderIconButton("copy", name, async () => {
    if (!navigator.clipboard) throw new Error("Copying needs HTTPS. Select the text instead.");
    await navigator.clipboard.writeText(text);
    showToast("Copied.");
  });
}

export function renderSubmitButton(text, kind = "primary") {
  return h(`button.button.${kind}`, { type: "submit" }, h("span", text));
}

export function renderField(name, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const message = hint && h("small", { id: `${control.id}-hint` }, hint);
  return h(".field", h("label", { for: control.id }, name), control, message);
}

export const renderInput = (name, attributes) =>
  h("input", { name, autocomplete: "off", ...attributes });

export function renderCheckbox(text, attributes) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), text);
}

export const toOptions = (values) => values.map((value) => [value, value]);

/** `options` are [value, text] pairs. */
export function renderSelect(attributes, options, selectedValue) {
  const renderOption = ([value, text]) =>
    h("option", { value, selected: value === selectedValue }, text);
  return h("select", attributes, options.map(renderOption));
}

export function renderRadioGroup(name, options, selectedValue, onchange) {
  const group = `segments-${++fieldCount}`;
  const renderRadio = ([value, text]) => {
    const attributes = { type: "radio", name: group, checked: value === selectedValue };
    return h(
      "label",
      h("input", { ...attributes, onchange: () => onchange(value) }),
      h("span", text),
    );
  };
  return h(".segments", { role: "radiogroup", "aria-label": name }, options.map(renderRadio));
}

/** `action(values, data)` receives the fields by name. Its error is shown below them. */
export function renderForm(action, ...children) {
  const errorContainer = h(".form-error");
  const onsubmit = (event) => {
    event.preventDefault();
    const data = new FormData(element);
    setChildren(errorContainer);
    runExclusive(element.querySelector("[type=submit]"), () =>
      action(Object.fromEntries(data), data),
    ).catch((error) =>
      setChildren(errorContainer, renderError(error.message)).scrollIntoView({ block: "nearest" }),
    );
  };
  const element = h("form", { onsubmit }, children, errorContainer);
  return element;
}
