import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";

const repository = fileURLToPath(new URL("../..", import.meta.url));

const PROGRAM = `
  import { S3CachedFsManager } from "./src/index.ts";
  import { AcceleratedJustBashFs, AcceleratedJustBashShell } from "./src/shell/just-bash.ts";
  const manager = new S3CachedFsManager({ cacheRoot: "cache" });
  const filesystem = await manager.mount({ directory: "store" });
  await new AcceleratedJustBashFs(filesystem).writeFile("/f", "x");
  const error = await new AcceleratedJustBashShell({ filesystem }).exec("true").catch((error) => error);
  console.log(JSON.stringify({ code: error.code, message: error.message, cause: error.cause.message }));
  await manager.close();`;

/** Runs the source in a project that has every package but just-bash, or `justBash` as its code. */
function failureWith(justBash) {
  const project = mkdtempSync(join(tmpdir(), "s3cfs-peer-"));
  onTestFinished(() => rmSync(project, { recursive: true, force: true }));
  cpSync(join(repository, "src"), join(project, "src"), { recursive: true });
  mkdirSync(join(project, "node_modules"));
  for (const name of readdirSync(join(repository, "node_modules"))) {
    if (name !== "just-bash") symlinkSync(join(repository, "node_modules", name), join(project, "node_modules", name));
  }
  if (justBash) {
    mkdirSync(join(project, "node_modules/just-bash"));
    writeFileSync(
      join(project, "node_modules/just-bash/package.json"),
      '{ "type": "module", "exports": "./index.js" }',
    );
    writeFileSync(join(project, "node_modules/just-bash/index.js"), justBash);
  }
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  writeFileSync(join(project, "main.js"), PROGRAM);
  return JSON.parse(execFileSync(process.execPath, ["main.js"], { cwd: project, encoding: "utf8", stdio: "pipe" }));
}

test("without just-bash the entry loads, and exec says how to install it", () => {
  expect(failureWith(undefined)).toEqual({
    code: "ENOTSUP",
    message: "ENOTSUP: the package 'just-bash' is not installed; add it with: npm install just-bash",
    cause: expect.stringContaining("Cannot find"),
  });
});

test.each([
  ['import "just-bash-helper";', "just-bash-helper"],
  ['throw new Error("it broke");', "it broke"],
])("a just-bash that fails in %s is not called missing", (code, cause) => {
  const { message } = failureWith(code);
  expect(message).toContain("failed to load");
  expect(message).toContain(cause);
});
