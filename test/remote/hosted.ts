import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { Box, type BoxOptions } from "./box.ts";
import { type Line, spawnOver } from "./line.ts";

/** A stand-in for a service of sandboxes: a box for each id, made on demand. All its state is in `folder`. */
export function hostedService(folder: string, line: Line = { text: true }, options: BoxOptions = {}) {
  const calls: string[] = [];
  const boxes = () => (existsSync(folder) ? readdirSync(folder) : []).map((id) => new Box(join(folder, id)));
  async function connect({ id }) {
    calls.push("connect");
    const box = new Box(join(folder, id));
    if (!box.isRunning) await box.start({ flags: ["--unshare-net"], ...options });
    return {
      text: line.text,
      spawn: async (argv: string[]) => spawnOver(line, box.enter(argv)),
      release: async () => void calls.push("release"),
      async destroy() {
        calls.push("destroy");
        await box.remove();
      },
    };
  }
  // So that a server in another process can make the same.
  connect.toJSON = () => folder;
  return {
    calls,
    line,
    boxes,
    provider: { type: "remote", connect },
    killMachines: async () => void (await Promise.all(boxes().map((box) => box.remove()))),
    leftovers: async () => boxes().map((box) => box.folder),
  };
}
