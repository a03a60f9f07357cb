import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quoted } from "../../provider/script-text.ts";
import type { Request } from "./request.ts";
import type { SandboxPlan, SandboxSpec } from "./types.ts";

const LONGEST_INLINE = 2000;

/**
 * A shell reads its request a byte at a time, which under gVisor takes seconds for a long here-document. So where an
 * engine starts the commands, a long text goes by a file. Call `remove` when the command has ended.
 */
export function stageCommand(
  { command }: Request,
  tag: string,
  spec: SandboxSpec,
  plan: SandboxPlan,
): { command: Request["command"]; remove(): void } {
  if (!plan.enter || typeof command !== "string" || command.length <= LONGEST_INLINE) return { command, remove() {} };
  const file = join(spec.shared, tag);
  writeFileSync(file, command);
  return { command: `. ${quoted(`${plan.shared}/${tag}`)}`, remove: () => rmSync(file, { force: true }) };
}
