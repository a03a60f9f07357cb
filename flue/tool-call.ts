import { AsyncLocalStorage } from "node:async_hooks";

/** What a tool and the driver tell each other. Flue's wrappers between the two pass on only the options they know. */
export type ToolCall =
  /** Output is cut to what the model is shown. */
  | { kind: "bash"; id: string }
  | { kind: "write"; id: string }
  /** Output is never cut, since grep and glob read it from the top. */
  | { kind: "search" }
  /** No call of a tool: `exists` leaves the shell's description here before it returns. */
  | { kind: "describe"; description?: string }
  /** `read` is the file as the tool saw it, and as it must still be when the tool writes it back. */
  | { kind: "edit"; id: string; read?: Uint8Array };

export const toolCall: AsyncLocalStorage<ToolCall | undefined> = new AsyncLocalStorage();
