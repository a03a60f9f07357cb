import { execFile } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "vite";
import { beforeAll, describe, expect, test } from "vitest";
import { projectWithPackage } from "../flue/project.ts";
import { tempDir } from "../support/temp.ts";
import { examples } from "./examples.ts";

const MOUNT = `
  import { S3CachedFsManager } from "s3-bun-cached-fs";
  const filesystem = await new S3CachedFsManager({ cacheRoot: process.argv[2] + "/cache" }).mount({ directory: process.argv[2] + "/store" });`;
/** Only an isolated command is stopped at its memory limit. */
const GROW = `awk 'BEGIN { s = "x"; while (length(s) < 4000000) s = s s; for (i = 0; i < 400; i++) a[i] = toupper(i s) }'`;
const HOG = `console.log((await shell.exec(${JSON.stringify(GROW)})).exitCode);`;

let project: string;
const run = (file: string, cwd = project) => promisify(execFile)(process.execPath, [file, tempDir()], { cwd });

beforeAll(async () => {
  project = await projectWithPackage();
}, 300_000);

test.for(examples("isolation"))("the example runs, and is isolated ($manual)", async ({ blocks }) => {
  const [commands, example] = blocks;
  writeFileSync(join(project, "commands.mjs"), commands);
  writeFileSync(join(project, "main.mjs"), [MOUNT, example, HOG].join("\n"));
  expect((await run("main.mjs")).stdout).toBe("HELLO\n\n126\n");
});

describe.skipIf(process.versions.bun)("a bundle that holds the package", () => {
  const PROGRAM = `${MOUNT}
    import { WorkspaceShell } from "s3-bun-cached-fs/shell";
    console.log((await new WorkspaceShell({ filesystem, isolation: false }).exec("echo ran")).stdout.trim());
    try { await new WorkspaceShell({ filesystem }).exec("true"); console.log("isolated"); } catch (error) { console.log(error.message); }`;

  test("finds the interpreter where that is installed, and says so where it is not", async () => {
    const elsewhere = await projectWithPackage();
    writeFileSync(join(project, "app.mjs"), PROGRAM);
    const output = { entryFileNames: "bundle.mjs", chunkFileNames: "[name]-[hash].mjs" };
    await build({
      root: project,
      configFile: false,
      logLevel: "silent",
      ssr: { noExternal: ["s3-bun-cached-fs"] },
      build: { ssr: "app.mjs", outDir: join(elsewhere, "out"), rolldownOptions: { output } },
    });
    expect((await run("out/bundle.mjs", elsewhere)).stdout).toBe("ran\nisolated\n");
    rmSync(join(elsewhere, "node_modules/s3-bun-cached-fs"), { recursive: true });
    const alone = await run("out/bundle.mjs", elsewhere);
    expect(alone.stdout).toMatch(/^ran\nENOTSUP: .*keep s3-bun-cached-fs out of it, or set isolation: false/);
  });
});
