import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";

/** Runs a script of this folder and parses what it prints. */
export async function runScript<T>(runtime: string, script: string, args: string[], env = process.env): Promise<T> {
  const command = [runtime, "--expose-gc", "--no-warnings", join(import.meta.dirname, script), ...args];
  // A process starts with the peak memory of the one that forked it, so a small shell stands between.
  const child = spawn("sh", ["-c", '"$@"; exit', "sh", ...command], { env, stdio: ["ignore", "pipe", "inherit"] });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, "exit")]);
  if (code !== 0) throw new Error(`${script} ${args.join(" ")} exited with ${code}`);
  return JSON.parse(output);
}

export function peakMegabytes(): number {
  return (process.resourceUsage().maxRSS * 1024) / 1e6;
}

export function residentMegabytes(): number {
  globalThis.gc?.();
  return process.memoryUsage.rss() / 1e6;
}

/** Starts watching the event loop; the function that it returns stops, and gives the longest stall. */
export function watchStalls(): () => number {
  let last = performance.now();
  let longest = 0;
  const tick = (): void => {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
  };
  const timer = setInterval(tick, 1);
  return () => {
    tick();
    clearInterval(timer);
    return longest;
  };
}
