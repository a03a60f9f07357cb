import { AsyncLocalStorage } from "node:async_hooks";

/** What a tool and the driver tell each other. Flue's wrappers between the two pass on only the options they know. */
export type ToolCall =
  /** Output is cut to what the model is shown. */
  | { kind: "bash"; id: string }
  | { kind: "write" | "edit"; id: string }
  /** Output is never cut, since grep and glob read it from the top. */
  | { kind: "search" }
  /** No call of a tool: `exists` leaves the shell's description here before it returns. */
  | { kind: "describe"; description?: string };

export const toolCall: AsyncLocalStorage<ToolCall | undefined> = new AsyncLocalStorage();
