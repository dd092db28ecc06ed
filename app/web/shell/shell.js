// The sidebar beside the current view. On a narrow screen it is a drawer.

import { hasIncognitoChat } from "../chat/view.js";
import { showFormDialog } from "../lib/dialogs.js";
import { h, setAriaCurrent, setChildren } from "../lib/dom.js";
import { subscribeToEvent } from "../lib/events.js";
import { renderIcon } from "../lib/icons.js";
import { getRoute, navigateTo } from "../lib/router.js";
import { session, signOut } from "../lib/session.js";
import { renderButton, renderIconButton } from "../lib/widgets.js";
import { createConversationList } from "./conversations.js";
import { showPreferencesDialog } from "./preferences.js";
import { renderThemeButton } from "./theme.js";

export function createShell() {
  const main = h("main", { id: "main" });
  const renderLink = (name, iconName, text) =>
    h("a.item", { href: `#/${name}` }, renderIcon(iconName), text);
  const incognitoLink = renderLink("incognito", "incognito", "Incognito chat");
  const sections = [
    renderLink("memory", "memory", "Memory"),
    renderLink("weight", "chart", "Weight"),
    ...(session.user.admin ? [renderLink("admin", "admin", "Admin")] : []),
    incognitoLink,
  ];
  const conversations = createConversationList();
  const newChatButton = renderButton("New chat", () => navigateTo("#/chat"), { iconName: "plus" });
  const closeButton = renderIconButton("close", "Close the menu", () => setDrawerOpen(false));
  closeButton.classList.add("menu");
  const sidebar = h(
    "aside.sidebar",
    {
      "aria-label": "Sidebar",
      onclick: handleSidebarClick,
      onkeydown: (event) => {
        if (event.key !== "Escape" || !main.inert) return;
        event.preventDefault();
        setDrawerOpen(false);
      },
    },
    h(
      ".brand",
      h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }),
      h("span", "Memorist"),
      closeButton,
    ),
    newChatButton,
    h("nav", { "aria-label": "Sections" }, sections),
    conversations.element,
    renderAccount(),
  );
  const skipToView = (event) => {
    event.preventDefault(); // The fragment is the route.
    focusView();
  };
  const skipLink = h("a.button.skip", { href: "#main", onclick: skipToView }, "Skip to the content");
  const element = h(
    ".shell",
    skipLink,
    sidebar,
    h(".scrim", { onclick: () => setDrawerOpen(false) }),
    main,
  );

  function setDrawerOpen(open) {
    if (main.inert === open) return;
    element.classList.toggle("open", open);
    main.inert = open;
    (open ? newChatButton : main.querySelector(".menu")).focus();
  }

  function handleSidebarClick(event) {
    if (event.target.closest("a")?.hash === location.hash) setDrawerOpen(false);
  }

  function focusView() {
    // On a touch screen, focusing the composer would open the virtual keyboard.
    const composer =
      matchMedia("(pointer: fine)").matches && main.querySelector(".composer:not([hidden]) textarea");
    (composer || main.querySelector("h1")).focus();
  }

  function markCurrentLink() {
    incognitoLink.hidden = !hasIncognitoChat();
    for (const link of sections) setAriaCurrent(link, link.hash === `#/${getRoute().parts[0]}`);
    conversations.markCurrentLink();
  }

  function showView(view) {
    const focusedTabs = document.activeElement?.closest(".tabs");
    setDrawerOpen(false);
    setChildren(main, view);
    view.dispatchEvent(new Event("shown"));
    markCurrentLink();
    const tab = focusedTabs && main.querySelector(".tabs [aria-current]");
    if (tab) tab.focus();
    else focusView();
  }

  subscribeToEvent("menu-requested", () => setDrawerOpen(true));
  subscribeToEvent("incognito-changed", markCurrentLink);
  matchMedia("(max-width: 800px)").addEventListener("change", () => setDrawerOpen(false));
  return { element, showView };
}

function renderAccount() {
  const { name } = session.user;
  const text =
    "To sign in again you need your key, or a new one from an admin. Unsent messages in this browser are deleted.";
  const confirmSignOut = () =>
    showFormDialog({
      title: "Sign out?",
      body: h("p", text),
      submitLabel: "Sign out",
      action: () => signOut(),
    });
  return h(
    ".account",
    h("span.avatar", { "aria-hidden": "true" }, [...name][0].toUpperCase()),
    h("span.name", { title: name }, name),
    renderIconButton("settings", "Settings", showPreferencesDialog),
    renderThemeButton(),
    renderIconButton("out", "Sign out", confirmSignOut),
  );
}
