// Agents: their prompts, models and tools.

import { deleteResource, getJson, patchJson, postJson } from "../lib/api.js";
import { showConfirmDialog, showFormDialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { renderAsync, renderPagedList } from "../lib/layout.js";
import {
  renderButton,
  renderCheckbox,
  renderField,
  renderIconButton,
  renderInput,
  showToast,
} from "../lib/widgets.js";

const getAgentPath = (agent) => `agents/${encodeURIComponent(agent.name)}`;

export function renderAgentsTab() {
  return renderAsync(async (reload) => {
    const [agents, tools] = await Promise.all([getJson("agents"), getJson("tools")]);
    const editAgent = async (agent) => {
      if (!(await showAgentEditor(agent, tools, agents))) return;
      showToast("Saved. It applies from the next message.");
      await reload();
    };
    const note = h(
      "p.muted.grow",
      "Each agent recalls its own conversations. They share a user's facts.",
    );
    const addButton = renderButton("New agent", () => editAgent(null), {
      kind: "primary",
      iconName: "plus",
    });
    return [
      h(".row", note, addButton),
      renderPagedList(agents, (agent) => renderAgentRow(agent, editAgent, reload), "Agents"),
    ];
  });
}

function renderAgentRow(agent, editAgent, reload) {
  const { name, system_prompt, model, max_context_tokens: tokens, tools, handoffs, loaded } = agent;
  const removeAgent = async () => {
    const text =
      "Its conversations are kept and stay searchable. They can go on if you add an agent of that name again.";
    if (
      await showConfirmDialog(`Remove ${name}?`, text, "Remove", () =>
        deleteResource(getAgentPath(agent), { force: true }),
      )
    )
      await reload();
  };
  const badges = [
    model ?? "Default model",
    ...(tokens ? [`${tokens.toLocaleString()} tokens`] : []),
    ...tools,
    ...handoffs.map((target) => `Hands off to ${target}`),
    ...(loaded ? ["Defined in code"] : []),
  ];
  return h(
    "li",
    h(
      ".grow.row-details",
      h("h2", name),
      h("p.muted.clamp", { dir: "auto" }, system_prompt),
      h(
        ".meta",
        badges.map((badge) => h("span.chip", h("span", badge))),
      ),
    ),
    h(
      ".tools",
      !loaded && renderIconButton("edit", "Edit", () => editAgent(agent), name),
      !loaded && name !== "assistant" && renderIconButton("trash", "Remove", removeAgent, name),
    ),
  );
}

function showAgentEditor(agent, tools, agents) {
  const prompt = h(
    "textarea",
    { name: "system_prompt", rows: 7, required: true, dir: "auto" },
    agent?.system_prompt,
  );
  const model = renderInput("model", { value: agent?.model, placeholder: "The server's default" });
  const contextSize = renderInput("tokens", {
    type: "number",
    value: agent?.max_context_tokens,
    placeholder: "Automatic",
  });
  const renderToolCheckbox = (tool) =>
    renderCheckbox(tool, { name: "tools", value: tool, checked: agent?.tools.includes(tool) });
  const targets = new Set([...agents.map(({ name }) => name), ...(agent?.handoffs ?? [])]);
  targets.delete(agent?.name);
  const renderHandoffCheckbox = (name) =>
    renderCheckbox(name, { name: "handoffs", value: name, checked: agent?.handoffs.includes(name) });
  return showFormDialog({
    title: agent ? `Edit ${agent.name}` : "New agent",
    body: [
      !agent && renderField("Name", renderInput("name", { required: true })),
      renderField("System prompt", prompt),
      h(".field-grid", renderField("Model", model), renderField("Context, in tokens", contextSize)),
      h("fieldset", h("legend", "Tools, besides those for memory"), tools.map(renderToolCheckbox)),
      h("fieldset", h("legend", "Can hand off to"), [...targets].map(renderHandoffCheckbox)),
    ],
    submitLabel: "Save",
    action: ({ name }, data) => {
      const fields = {
        system_prompt: prompt.value,
        model: model.value.trim() || null,
        max_context_tokens: contextSize.value ? contextSize.valueAsNumber : null,
        tools: data.getAll("tools"),
        handoffs: data.getAll("handoffs"),
      };
      return agent
        ? patchJson(getAgentPath(agent), fields)
        : postJson("agents", { name: name.trim(), ...fields });
    },
  });
}
