// Cycles through the themes: system, light and dark.

import { setChildren } from "../lib/dom.js";
import { renderIcon } from "../lib/icons.js";
import { renderIconButton } from "../lib/widgets.js";

const ICON_BY_THEME = { system: "system", light: "sun", dark: "moon" };

export function renderThemeButton() {
  const names = Object.keys(ICON_BY_THEME);
  let theme = names.includes(localStorage.theme) ? localStorage.theme : "system";
  const getNextTheme = () => names[(names.indexOf(theme) + 1) % names.length];
  const element = renderIconButton("system", "Theme", () => {
    localStorage.theme = theme = getNextTheme();
    applyTheme();
  });

  function applyTheme() {
    document.documentElement.dataset.theme = theme;
    element.title = element.ariaLabel = `Theme: ${theme}. Switch to ${getNextTheme()}`;
    setChildren(element, renderIcon(ICON_BY_THEME[theme]));
  }

  applyTheme();
  return element;
}
