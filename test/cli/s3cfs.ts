import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { stripVTControlCharacters } from "node:util";
import { expect, onTestFinished } from "vitest";
import { checkout, packed } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

export { mount } from "../transfer/mount.ts";

interface Options {
  cwd?: string;
  env?: Record<string, string>;
  /** Without it, stdin stays open, as many callers leave it. */
  input?: string | Uint8Array;
}

const { bin } = await packed();

function launch(program: string, args: string[], { cwd = tempDir(), env }: Options) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/COLOR|^(CI|S3CFS_WORKSPACE|S3CFS_PROVIDER)$/.test(name),
  );
  const child = spawn(program, args, { cwd, env: { ...Object.fromEntries(inherited), TERM: "xterm", ...env } });
  onTestFinished(() => void child.kill());
  child.stdin.on("error", () => {});
  return child;
}

/** Starts the packed program on the runtime of the tests. */
export function start(args: string[], options: Options = {}) {
  return launch(process.execPath, [bin, ...args], options);
}

export async function s3cfs(args: string[], options: Options = {}) {
  const child = start(args, options);
  if (options.input !== undefined) child.stdin.end(options.input);
  const [bytes, stderr, [code]] = await Promise.all([buffer(child.stdout), text(child.stderr), once(child, "close")]);
  return { code, stdout: bytes.toString(), bytes, stderr };
}

/** For a run that must succeed. */
export async function ok(args: string[], options: Options = {}) {
  const result = await s3cfs(args, options);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

export async function json(args: string[], options: Options = {}) {
  return JSON.parse((await ok([...args, "--json"], options)).stdout);
}

/** The program on a real pseudo-terminal. */
export function onTerminal(args: string[], options: Options = {}, under: string[] = []) {
  const relay = join(checkout, "test/cli/pty-relay.ts");
  const child = launch(
    join(checkout, "node_modules/.bin/bun"),
    [relay, ...under, process.execPath, bin, ...args],
    options,
  );
  let raw = "";
  let read = 0;
  child.stdout.setEncoding("utf8").on("data", (chunk) => {
    raw += chunk;
  });
  const unread = () => stripVTControlCharacters(raw).slice(read);
  return {
    type: (keys: string) => void child.stdin.write(keys),
    /** Waits for text that comes after what was last waited for. */
    async see(expected: string) {
      await expect.poll(unread, { timeout: 60_000, interval: 10 }).toContain(expected);
      read += unread().indexOf(expected) + expected.length;
    },
    ended: once(child, "close").then(([code]) => ({ code, raw })),
  };
}
