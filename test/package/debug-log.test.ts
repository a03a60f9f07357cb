import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { checkout } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";
import { silentHandlers } from "./catches.ts";

function silentLines(name: string, text: string) {
  const file = ts.createSourceFile(name, text, ts.ScriptTarget.Latest, true);
  return silentHandlers(file).map((node) => `${name}:${file.getLineAndCharacterOfPosition(node.getStart()).line + 1}`);
}

test.each([
  "try { a(); } catch {}",
  "try { a(); } catch (error) { if (b) return; throw error; }",
  "a().catch(() => false)",
  "a().then(b, b)",
  'a.on("error", () => {})',
])("this would be found: %s", (code) => {
  expect(silentLines("a.ts", code)).toEqual(["a.ts:1"]);
});

test("the source logs every error that it catches and does not throw on", () => {
  const names = ["src", "flue"].flatMap((top) =>
    readdirSync(join(checkout, top), { recursive: true }).map((name) => join(top, name)),
  );
  // The page runs in a browser, and shows its failures.
  const sources = names.filter((name) => name.endsWith(".ts") && !name.startsWith("src/http/page/"));
  expect(sources.length).toBeGreaterThan(100);
  expect(sources.flatMap((name) => silentLines(name, readFileSync(join(checkout, name), "utf8")))).toEqual([]);
});

test("a caught error gets a line under NODE_DEBUG=s3cfs alone, and no foreign message is quoted", () => {
  const program = `
    import { quietly } from ${JSON.stringify(join(checkout, "src/debug.ts"))};
    import { S3CachedFsManager } from ${JSON.stringify(join(checkout, "src/index.ts"))};
    quietly(() => { throw new TypeError("the token is hunter2"); });
    // A cache that cannot be written costs only time.
    const manager = new S3CachedFsManager({ cacheRoot: "/dev/null/cache" });
    await (await manager.mount({ directory: ${JSON.stringify(tempDir())} })).writeFile("/f", "x");
    await manager.close();`;
  const stderrUnder = (NODE_DEBUG: string) => {
    const flags = process.versions.bun ? [] : ["--no-warnings", "--input-type=module"];
    const options = { env: { ...process.env, NODE_DEBUG }, encoding: "utf8" } as const;
    const { status, stderr } = spawnSync(process.execPath, [...flags, "-e", program], options);
    expect(status, stderr).toBe(0);
    return stderr;
  };
  expect(stderrUnder("")).toBe("");
  const log = stderrUnder("s3cfs");
  expect(log).toMatch(/^S3CFS \d+: caught "TypeError/m);
  expect(log).toMatch(/^S3CFS \d+: caught "ENOTDIR.*\/dev\/null\/cache/m);
  expect(log).not.toContain("hunter2");
});
