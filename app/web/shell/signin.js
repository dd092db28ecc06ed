// Obtains a valid API key from a sign-in link, localStorage or the sign-in form.

import { ApiError, getJson } from "../lib/api.js";
import { showFormDialog } from "../lib/dialogs.js";
import { h, setChildren } from "../lib/dom.js";
import { clearUserStorage, popSignOutReason, saveSession, session } from "../lib/session.js";
import {
  renderError,
  renderField,
  renderForm,
  renderInput,
  renderRetryableError,
  renderSubmitButton,
  showToast,
} from "../lib/widgets.js";

const INVALID_KEY_MESSAGE =
  "That key is wrong or has been revoked. Check that you copied all of it.";

export async function signIn(app) {
  const linkKey = /^#key=(.*)/.exec(location.hash)?.[1];
  if (linkKey != null) history.replaceState(null, "", location.pathname);
  for (;;) {
    try {
      return saveSession(
        ...((await findCredentials(linkKey)) ??
          (await promptForCredentials(app, linkKey ?? session.key))),
      );
    } catch (error) {
      await new Promise((retry) => showSignInPage(app, renderRetryableError(error, retry)));
    }
  }
}

async function fetchUserByKey(key) {
  if (!/^\w+$/.test(key ?? "")) return null;
  try {
    return await getJson("me", {}, { key });
  } catch (error) {
    if (error.status === 401) return null;
    throw error;
  }
}

async function findCredentials(linkKey) {
  const [linkUser, currentUser] = await Promise.all([
    fetchUserByKey(linkKey),
    fetchUserByKey(session.key),
  ]);
  // Unconfirmed, another user's link would store all later messages in that user's memory.
  if (
    linkUser &&
    (!currentUser ||
      currentUser.name === linkUser.name ||
      (await confirmUserSwitch(currentUser, linkUser)))
  ) {
    return [linkKey, linkUser];
  }
  if (currentUser && linkKey != null && !linkUser) showToast(INVALID_KEY_MESSAGE, { failed: true });
  return currentUser && [session.key, currentUser];
}

function confirmUserSwitch(currentUser, linkUser) {
  const text = `You are signed in as ${currentUser.name}. This link signs you in as ${linkUser.name}, whose memory would get all that you say here.`;
  return showFormDialog({ title: "Switch user?", body: h("p", text), submitLabel: "Switch" });
}

function promptForCredentials(app, rejectedKey) {
  clearUserStorage();
  const reason = popSignOutReason();
  const key = renderInput("key", { type: "password", required: true, placeholder: "mem_…" });
  return new Promise((resolve) => {
    const validateKey = async () => {
      const enteredKey = key.value.trim().replace(/^.*#key=/, "");
      const user = await fetchUserByKey(enteredKey);
      if (!user) throw new ApiError(INVALID_KEY_MESSAGE);
      resolve([enteredKey, user]);
    };
    showSignInPage(
      app,
      rejectedKey != null
        ? renderError(INVALID_KEY_MESSAGE)
        : reason && h("p.notice", { role: "status" }, reason),
      renderForm(validateKey, renderField("API key", key), renderSubmitButton("Sign in")),
      h(
        "p.muted.small",
        ["Ask an admin for a key or a sign-in link. On the server, "],
        [h("code", "memorist users add NAME"), " adds a user, and "],
        [h("code", "memorist users key NAME"), " gives one a new key."],
      ),
    );
    key.focus();
  });
}

function showSignInPage(app, ...content) {
  const logo = h("img", { src: "icon.svg", alt: "", width: 48, height: 48 });
  const heading = h(
    "header",
    logo,
    h("h1", "Memorist"),
    h("p.muted", "A chat agent that remembers."),
  );
  setChildren(app, h("main.signin", h(".card.padded.stack", heading, content)));
}
