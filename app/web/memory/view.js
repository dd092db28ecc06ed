import { renderTabbedPage } from "../lib/layout.js";
import { renderDataTab } from "./data.js";
import { renderFactsTab } from "./facts.js";
import { renderProfileTab } from "./profile.js";
import { renderSearchTab } from "./search.js";

const TABS = {
  search: ["Search", renderSearchTab],
  profile: ["Profile", renderProfileTab],
  facts: ["Facts", renderFactsTab],
  data: ["Your data", renderDataTab],
};

export const renderMemoryView = (route) => renderTabbedPage("Memory", TABS, route);
