import { printed } from "../processes/helpers.ts";

/** Saves nothing by itself, so that only a tool's own save can show what a process has written. */
export const NO_AUTOSAVE = { type: "bubblewrap", autosaveMs: 3_600_000 };

/** A process that never ends. Each `step(name)` has it add a line to `build.log` and make `<name>.o`. */
export async function startBuild(shell) {
  const script = 'while read -r name; do echo "built $name" >> build.log; : > "$name.o"; echo "<$name>"; done';
  const process = await shell.spawn(script, { stdin: "pipe" });
  return async function step(name: string) {
    await process.write(`${name}\n`);
    await printed(process, `<${name}>`);
  };
}
