import {
  type AssistantMessage,
  type FauxResponseFactory,
  fauxAssistantMessage,
  fauxProvider,
  fauxToolCall,
  type Provider,
  type ToolCall,
} from "@earendil-works/pi-ai";

export const SCRIPTED_MODEL = "scripted/journal";

const JOURNAL_TEST = `import assert from "node:assert";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

test("the journal has every note", () => {
  const journal = readFileSync("journal.md", "utf8");
  for (const name of readdirSync("notes")) assert(journal.includes(readFileSync("notes/" + name, "utf8").split("\\n")[0]));
});
`;

type Context = Parameters<FauxResponseFactory>[0];

/** Stands in for a model, so that no key is needed. It remembers nothing: all that it knows comes from its tools. */
export function scriptedModel(note: string, hasRealPrograms: boolean): Provider {
  const faux = fauxProvider({ provider: "scripted", models: [{ id: "journal" }] });
  faux.setResponses([
    call("bash", { command: "find . -name 'run-*.md' | wc -l" }),
    afterTool((earlierRuns) => {
      const run = Number(earlierRuns) + 1;
      const content = `Run ${run} at ${new Date().toISOString()}: ${note}\n`;
      return call("write", { path: `notes/run-${run}.md`, content });
    }),
    afterTool(() => call("bash", { command: "cat notes/run-*.md | sort -n -k2 | tee journal.md" })),
    ...(hasRealPrograms ? testAndCommit() : []),
    afterTool(() => call("bash", { command: "ls notes | wc -l" })),
    afterTool((runs) =>
      fauxAssistantMessage(`This is run ${runs}. Notes found from earlier runs: ${Number(runs) - 1}.`),
    ),
  ]);
  return faux.provider;
}

function testAndCommit(): FauxResponseFactory[] {
  const git = "git -c user.name=agent -c user.email=agent@example.invalid";
  const commit = `git init -q && git add -A && ${git} commit -qm "Add run $(grep -c ^Run journal.md)" && git log --oneline`;
  return [
    afterTool(() => call("write", { path: "journal.test.mjs", content: JOURNAL_TEST })),
    afterTool(() => call("bash", { command: "node --test --test-reporter=spec" })),
    afterTool(() => call("bash", { command: commit })),
  ];
}

function call(tool: string, input: ToolCall["arguments"]): AssistantMessage {
  return fauxAssistantMessage(fauxToolCall(tool, input), { stopReason: "toolUse" });
}

/** Goes on with the last tool's output, or gives up if that tool failed. */
function afterTool(next: (output: string) => AssistantMessage): FauxResponseFactory {
  return ({ messages }: Context) => {
    const result = messages.findLast((message) => message.role === "toolResult");
    const output = result?.content.map((part) => (part.type === "text" ? part.text : "")).join("") ?? "";
    const failed = result?.isError || /Command exited with code \d+$/.test(output);
    return failed ? fauxAssistantMessage("", { stopReason: "error", errorMessage: output }) : next(output);
  };
}
