// The server's errors end in a remedy for the command line. This replaces it with one for the page.

import { session } from "./session.js";

const COMMAND_LINE_PATTERN = /`(memorist|ollama)\b|\b(MEMORIST|OLLAMA)_[A-Z]|config\.toml/;

export function adaptErrorMessage(message, status) {
  const sentences = message.split(/(?<=\.) (?=[A-Z`])/);
  const remedies = sentences.slice(1).filter((sentence) => COMMAND_LINE_PATTERN.test(sentence));
  const causes = sentences.filter((sentence) => !remedies.includes(sentence));
  return [...causes, ...(remedies.length ? [getAdvice(status)] : [])]
    .join(" ")
    .replace(/`([^`]+)`/g, "“$1”");
}

function getAdvice(status) {
  if (status === 404) return "It may have been removed. Reload the page.";
  if (!session.user?.admin) return "Try again, or ask an admin.";
  return status === 502
    ? "Check that the model's server is running, and the agent's model under Admin."
    : "Check the server's set-up and its log.";
}
