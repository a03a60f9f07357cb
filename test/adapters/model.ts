import { MockLanguageModelV3 } from "ai/test";

type Call = [tool: string, input: object];
/** A step may depend on what the model has been told so far. */
export type Step = Call | ((results: string[]) => Call);

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** A model that makes one tool call a step. `results` has what the framework then showed it. */
export function scriptedModel(steps: Step[]) {
  const results: string[] = [];
  const model = new MockLanguageModelV3({
    async doGenerate({ prompt }) {
      const answers = prompt.flatMap(({ role, content }) => (role === "tool" ? content : []));
      const shown = answers.map(({ output }) => output.value);
      results.splice(0, Infinity, ...shown.map((value) => (typeof value === "string" ? value : JSON.stringify(value))));
      const step = steps[results.length];
      const [toolName, input] = typeof step === "function" ? step(results) : (step ?? []);
      const content = step
        ? { type: "tool-call", toolCallId: `call-${results.length}`, toolName, input: JSON.stringify(input) }
        : { type: "text", text: "done" };
      return { content: [content], finishReason: { unified: step ? "tool-calls" : "stop" }, usage, warnings: [] };
    },
  });
  return { model, results };
}
