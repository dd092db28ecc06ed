// Import, export, forget and erase.

import { postJson, sendRequest } from "../lib/api.js";
import { showFormDialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { formatIsoDate } from "../lib/format.js";
import { renderSection } from "../lib/layout.js";
import { clearUserStorage, session, signOut } from "../lib/session.js";
import {
  renderButton,
  renderField,
  renderForm,
  renderInput,
  renderSubmitButton,
} from "../lib/widgets.js";
import { confirmAndForget } from "./forget.js";
import { renderImporter } from "./importer.js";

const OBJECT_URL_LIFETIME_MS = 60_000;

export function renderDataTab() {
  const phrase = renderInput("text", { required: true, placeholder: "locker code", dir: "auto" });
  const forgetPhrase = async (target) => {
    if (await confirmAndForget(target, "all of this")) phrase.value = "";
  };
  return [
    renderSection(
      "Import",
      "An export from ChatGPT, Claude or Memorist, as a zip, JSON or JSON Lines. Importing a file twice adds nothing.",
      renderImporter(),
    ),
    renderSection(
      "Export",
      "All of your conversations, facts and measurements, in one file that import restores.",
      renderButton("Download everything", downloadExport, { iconName: "download" }),
    ),
    renderSection(
      "Forget",
      "Remove something from your messages, facts and summaries. You see what would go first.",
      renderForm(
        forgetPhrase,
        h(".row.inline", renderField("Words that you used", phrase), renderSubmitButton("Preview")),
      ),
    ),
    renderSection(
      "Erase",
      "Remove everything of yours from this server, including your account.",
      renderButton("Erase everything…", eraseAccount, { kind: "warning", iconName: "trash" }),
    ),
  ];
}

async function downloadExport() {
  const href = URL.createObjectURL(await (await sendRequest("GET", "export")).blob());
  h("a", { href, download: `memorist-${formatIsoDate()}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}

async function eraseAccount() {
  const { name, admin } = session.user;
  const result = await showFormDialog({
    title: "Erase everything?",
    body: [
      h(
        "p",
        "All of your conversations, facts, measurements and settings are deleted. It can't be undone, so export them first if you may want them back.",
      ),
      h(
        "p",
        h("strong", "Your account and its keys are deleted too. "),
        "To sign in again, an admin must add you as a new user.",
        admin && " If you are the last admin, you keep the account and this key.",
      ),
      renderField(
        `Type ${name} to confirm`,
        renderInput("confirm", { required: true, autocapitalize: "off" }),
      ),
    ],
    submitLabel: "Erase",
    danger: true,
    action: (values) => {
      if (values.confirm !== name)
        throw new Error(`Nothing was erased. To go ahead, type ${name}.`);
      return postJson("erase", values);
    },
  });
  if (!result) return;
  if (result.signed_out)
    return signOut(
      "Everything of yours was erased, including your account. To come back, ask an admin to add you as a new user.",
    );
  clearUserStorage();
  history.replaceState(null, "", location.pathname);
  location.reload();
}
