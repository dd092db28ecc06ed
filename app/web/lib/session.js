// The signed-in user. The API key stays in localStorage until sign-out.

const USER_STORAGE_PREFIX = "user:";

export const session = { key: localStorage.getItem("apiKey"), user: null };

/** The prefix of the localStorage keys that hold the user's unsent text. */
export const getUserStoragePrefix = () =>
  `${USER_STORAGE_PREFIX}${encodeURIComponent(session.user.name)}:`;

/** Removes all unsent text from localStorage, except under `keptPrefix`. */
export function clearUserStorage(keptPrefix = null) {
  for (const key of Object.keys(localStorage))
    if (key.startsWith(USER_STORAGE_PREFIX) && !(keptPrefix && key.startsWith(keptPrefix)))
      localStorage.removeItem(key);
}

export function saveSession(key, user) {
  Object.assign(session, { key, user });
  clearUserStorage(getUserStoragePrefix());
  localStorage.setItem("apiKey", key);
}

/** Removes the key and unsent text, and reloads, which discards all of the user's in-memory state. */
export function signOut(reason = "") {
  session.key = null;
  clearUserStorage();
  localStorage.removeItem("apiKey");
  sessionStorage.setItem("signedOut", reason);
  history.replaceState(null, "", location.pathname);
  location.reload();
}

export function popSignOutReason() {
  const reason = sessionStorage.getItem("signedOut");
  sessionStorage.removeItem("signedOut");
  return reason;
}

addEventListener("storage", (event) => {
  if (event.key === "apiKey" && event.newValue !== session.key) location.reload();
});
