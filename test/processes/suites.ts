import { describe } from "vitest";
import { canary } from "./canary.ts";
import { handleSuite } from "./handle.ts";
import { inputSuite } from "./input.ts";
import { journalSuite, restartSuite } from "./journal.ts";

export function processSuites(type: string): void {
  describe(type, () => {
    handleSuite(type);
    inputSuite(type);
    journalSuite(type);
    restartSuite(type);
    canary({ type });
  });
}
