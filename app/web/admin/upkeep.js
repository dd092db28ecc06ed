// Pending and failed upkeep of all users.

import { adaptErrorMessage } from "../lib/advice.js";
import { getJson, postJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { renderAsync, renderEmptyState, renderPagedList, renderStatistics } from "../lib/layout.js";
import { renderButton, showToast } from "../lib/widgets.js";

export function renderUpkeepTab() {
  return renderAsync(async (reload) => {
    const { pending, failed, abandoned, failures } = await getJson("admin/upkeep");
    const note = h(
      "p.muted.grow",
      "Upkeep writes summaries, titles and facts once chat is idle. Imported conversations wait for their user's “Update now”.",
    );
    const retryFailed = async () => {
      const status = await postJson("admin/upkeep/retry");
      await reload();
      if (status.failed) throw new Error(`${formatCount(status.failed, "conversation")} failed again.`);
      showToast("The failed upkeep has completed.");
    };
    const retryButton = failed > 0 && renderButton("Retry failed", retryFailed, { kind: "primary" });
    return [
      h(".row", note, h(".row", renderButton("Refresh", reload), retryButton)),
      renderStatistics({
        "Conversations waiting": (pending - failed).toLocaleString(),
        "Failed, to be retried": (failed - abandoned).toLocaleString(),
        "Failed, given up": abandoned.toLocaleString(),
      }),
      failed
        ? renderPagedList(failures, renderFailure, "Failures")
        : renderEmptyState(
            "check",
            pending ? "Nothing has failed" : "Everything is up to date",
            "A failure would show here, with its cause.",
          ),
    ];
  });
}

function renderFailure({ user_id, conversation, error, will_retry }) {
  const status = will_retry ? "will be retried" : "given up";
  return h(
    "li",
    h(
      ".grow.row-details",
      h("p", adaptErrorMessage(error, 502)),
      h("small", `${user_id} · ${status} · conversation ${conversation}`),
    ),
  );
}
