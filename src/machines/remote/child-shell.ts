import { spawn } from "node:child_process";
import { once } from "node:events";
import { logCaught } from "../../debug.ts";
import { lastWords, letGo } from "../../host/dial.ts";
import type { Shell } from "./types.ts";

/** Through a client of the user's own, which gets all of this process's variables since its configuration may need any. */
export async function childShell([program = "", ...args]: string[]): Promise<Shell> {
  // In a group of its own, so that Ctrl-C leaves the server time to save.
  const child = spawn(program, args, { detached: true });
  await once(child, "spawn");
  child.on("error", logCaught).unref();
  letGo(child.stdin, child.stdout, child.stderr);
  // It ends with its input, and gets a moment to deliver the rest.
  const close = (): void => void setTimeout(() => child.kill("SIGKILL"), 2000).unref();
  return { stdin: child.stdin, stdout: child.stdout, complaint: lastWords(child.stderr), close };
}
