import type { Call, Tool } from "../call.ts";
import { look } from "./paths.ts";

async function canRun(call: Call, path: string): Promise<boolean> {
  const stat = await look(call, path);
  return stat?.type === "file" && (stat.mode & 0o100) !== 0;
}

/** just-bash's `which` names files that cannot be run. */
export const which: Tool = {
  name: "which",
  options: "a s",
  ordered: true,
  async run(call) {
    const { options, operands } = call;
    const folders = (call.parent.variables.get("PATH") ?? "").split(":");
    if (operands.length === 0) call.exitCode = 1;
    for (const name of operands) {
      const found: string[] = [];
      for (const path of name.includes("/") ? [name] : folders.map((folder) => `${folder || "."}/${name}`))
        if ((found.length === 0 || options.has("a")) && (await canRun(call, path))) found.push(`${path}\n`);
      if (found.length === 0) call.exitCode = 1;
      if (!options.has("s")) call.print(found.join(""));
    }
  },
};
