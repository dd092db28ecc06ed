// Signs in, then renders the view for the current route.

import { renderAdminView } from "./admin/view.js";
import { renderChatView, renderIncognitoView, renderMessageView } from "./chat/view.js";
import { h, setChildren } from "./lib/dom.js";
import { subscribeToEvent } from "./lib/events.js";
import { renderEmptyState, renderPage } from "./lib/layout.js";
import { getRoute } from "./lib/router.js";
import { signOut } from "./lib/session.js";
import { renderMemoryView } from "./memory/view.js";
import { adoptBrowserPreferences } from "./shell/preferences.js";
import { createShell } from "./shell/shell.js";
import { signIn } from "./shell/signin.js";
import { renderWeightView } from "./weight/view.js";

const VIEWS = {
  chat: ["Chat", renderChatView],
  incognito: ["Chat", renderIncognitoView],
  message: ["Chat", renderMessageView],
  memory: ["Memory", renderMemoryView],
  weight: ["Weight", renderWeightView],
  admin: ["Admin", renderAdminView],
};

function renderNotFoundView() {
  const homeLink = h("a.button", { href: "#/chat" }, "Start a chat");
  return renderPage(
    "Not found",
    renderEmptyState("search", "There is no such page", "Check the address.", homeLink),
  );
}

function showCurrentRoute() {
  if (isSignInLink()) return;
  const route = getRoute();
  const name = route.parts[0] ?? "chat";
  const [title, renderView] = Object.hasOwn(VIEWS, name)
    ? VIEWS[name]
    : ["Not found", renderNotFoundView];
  // No conversation text in the title: forgetting can't delete it from the browser's history.
  document.title = `${title} · Memorist`;
  shell.showView(renderView(route));
}

const isSignInLink = () => location.hash.startsWith("#key=");

const app = document.getElementById("app");
addEventListener("hashchange", () => isSignInLink() && location.reload());
await signIn(app);
await adoptBrowserPreferences();
subscribeToEvent("unauthorized", () => signOut("Your key no longer works. Sign in with another."));
const shell = createShell();
setChildren(app, shell.element);
addEventListener("hashchange", showCurrentRoute);
showCurrentRoute();
