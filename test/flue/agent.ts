import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai";
import { init, useModel, useSandbox } from "@flue/runtime";
import { start } from "@flue/runtime/node";
import { type Step, script, type ToolResult } from "./script.ts";

/** Starts Flue 2 with one real agent, whose model makes the tool calls that it is sent. */
export async function startAgent() {
  const faux = fauxProvider({ provider: "scripted", models: [{ id: "tools" }] });
  const model = script({ fauxAssistantMessage, fauxToolCall });
  let lastContext: unknown;
  const respond = (context) => {
    lastContext = context;
    return model.respond(context);
  };
  faux.setResponses(Array(20_000).fill(respond));
  let render: () => unknown;
  let cwd: string | undefined;

  function Agent() {
    useModel("scripted/tools");
    useSandbox(render(), { cwd });
    return "Do as you are told.";
  }
  const flue = await start({ agents: [Agent], providers: [faux.provider] });

  return {
    /** `factory` is called on every render. */
    use(factory: () => unknown, options: { cwd?: string } = {}) {
      render = factory;
      cwd = options.cwd;
    },
    /** One message. Each step is a turn of the model. */
    async send(id: string, ...steps: Step[]): Promise<ToolResult[]> {
      const { message, results } = model.plan(steps);
      const agent = init(Agent, { id });
      await agent.read(await agent.dispatch(message));
      return results;
    },
    /** All that the model was last sent, as JSON. */
    lastContext: () => JSON.stringify(lastContext),
    stop: () => flue.stop(),
  };
}

export type TestAgent = Awaited<ReturnType<typeof startAgent>>;
