import { join } from "node:path";
import { local } from "../../src/machines/providers/local.ts";
import { registerSandboxProvider } from "../../src/machines/sandbox/registry.ts";

/** `local`, reached by a stream that is slow, carries only text, and breaks at seeded points. */
export const POOR_LINE = { type: "poor-line" };

registerSandboxProvider(POOR_LINE.type, {
  ...local,
  async plan(spec) {
    const plan = await local.plan(spec);
    const line = [process.execPath, join(import.meta.dirname, "poor-line-process.js"), join(spec.folder, "streams")];
    return { ...plan, enter: [...line, ...plan.start], text: true };
  },
});
