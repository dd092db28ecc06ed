import { renderEmptyState, renderPage, renderTabbedPage } from "../lib/layout.js";
import { session } from "../lib/session.js";
import { renderAgentsTab } from "./agents.js";
import { renderUpkeepTab } from "./upkeep.js";
import { renderUsersTab } from "./users.js";

const TABS = {
  agents: ["Agents", renderAgentsTab],
  users: ["Users and keys", renderUsersTab],
  upkeep: ["Upkeep", renderUpkeepTab],
};

export function renderAdminView(route) {
  if (session.user.admin) return renderTabbedPage("Admin", TABS, route);
  return renderPage(
    "Admin",
    renderEmptyState(
      "key",
      "This is for admins",
      "An admin can make you one, under Users and keys.",
    ),
  );
}
