import { dirname } from "node:path";
import { createGlobTool, sandboxFromDriver } from "@flue/runtime";
import { createWorkspaceTools, Workspace } from "@mastra/core/workspace";
import { describe, expect, test } from "vitest";
import { AcceleratedFlueSandboxApi, acceleratedFsSandbox } from "../../flue/index.ts";
import { AgentFiles } from "../../src/adapters/agent-files.ts";
import { S3CachedFilesystem } from "../../src/adapters/mastra/index.ts";
import { globTool, grepTool } from "../../src/adapters/mcp/search-tools.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { folder, mount } from "../workspace/helpers.ts";

const many = (count, nameOf, content = "needle\n") =>
  Object.fromEntries(Array.from({ length: count }, (_, n) => [nameOf(n), content]));

async function project(files) {
  const fs = await mount(folder());
  await fs.batch(async (fs) => {
    for (const [name, content] of Object.entries(files)) {
      await fs.mkdir(dirname(`/workspace/${name}`), { recursive: true });
      await fs.writeFile(`/workspace/${name}`, content);
    }
  });
  return fs;
}

const linesOf = ({ content }) => content[0].text.split("\n");

describe.each(["just-bash", "local"])("Flue's tools under %s", (provider) => {
  async function toolsOn(files) {
    const filesystem = await project(files);
    const factory = acceleratedFsSandbox({ filesystem, provider });
    const tools = factory.tools(await factory.createSandbox({ id: "a" }), { subagents: {} });
    const call = (tool) => async (input) => linesOf(await tools.find(({ name }) => name === tool).execute("id", input));
    return { filesystem, glob: call("glob"), grep: call("grep") };
  }

  test("put the project's files before its dependencies, and tell of the cut", async () => {
    const { filesystem, glob, grep } = await toolsOn({
      ...many(1200, (n) => `node_modules/m/${n}.ts`),
      "src/app.ts": "needle\n",
    });
    const driver = new AcceleratedFlueSandboxApi({ filesystem, provider });
    const bare = createGlobTool(sandboxFromDriver(driver, await driver.commandPath(".")));
    for (const lines of [await glob({ pattern: "*.ts" }), linesOf(await bare.execute("id", { pattern: "*.ts" }))]) {
      expect(lines).toHaveLength(1001);
      expect(lines[0]).toBe("./src/app.ts");
      expect(lines.at(-1)).toContain("Showing 1000 of 1201 files");
    }
    const matches = await grep({ pattern: "needle" });
    expect([matches[0], matches.at(-1)]).toEqual(["./src/app.ts:1:needle", expect.stringContaining("100 of 1201")]);
  });

  test("let no crowded folder hide another, and tell of no cut at the limit itself", async () => {
    const { glob } = await toolsOn({ ...many(1000, (n) => `dist/${n}.js`), "src/deep/app.js": "" });
    expect(await glob({ pattern: "*.js" })).toContain("./src/deep/app.js");
    expect((await glob({ pattern: "*.js", path: "dist" })).filter((line) => !line.startsWith("dist/"))).toEqual([]);
  });

  test("take globs with folders and braces, and leave out no line for its bytes", async () => {
    const { glob, grep } = await toolsOn({
      "a.ts": "needle\n",
      "src/deep/b.tsx": "needle\n",
      "{x}.md": "",
      "app/[id]/page": "",
      "old.txt": Buffer.from("café needle\n", "latin1"),
      "z.bin": "\0needle\n",
    });
    expect(await glob({ pattern: "**/*.{ts,tsx}" })).toEqual(["./a.ts", "./src/deep/b.tsx"]);
    expect(await glob({ pattern: "./src/**" })).toEqual(["./src/deep/b.tsx"]);
    expect(await glob({ pattern: "/workspace/*.ts" })).toEqual(["/workspace/a.ts"]);
    expect(await glob({ pattern: "../*.ts", path: "src" })).toEqual(["./a.ts"]);
    expect(await glob({ pattern: "app/[id]/*" })).toEqual(["./app/[id]/page"]);
    await expect(glob({ pattern: "*", path: "gone" })).rejects.toThrow("No such file");
    expect(await glob({ pattern: "deep/*", path: "src/" })).toEqual(["src/deep/b.tsx"]);
    expect(await glob({ pattern: "{x}.md" })).toEqual(["./{x}.md"]);
    expect(await grep({ pattern: "needle", include: "*.{tsx,js}" })).toEqual(["./src/deep/b.tsx:1:needle"]);
    expect(await grep({ pattern: "needle", include: "*.{txt,bin}" })).toEqual([
      "./old.txt:1:caf\ufffd needle",
      "./z.bin: binary file matches",
    ]);
  });
});

describe("Mastra's grep", () => {
  async function grepOn(fs) {
    const workspace = new Workspace({ filesystem: new S3CachedFilesystem({ filesystem: fs }) });
    const tool = (await createWorkspaceTools(workspace)).mastra_workspace_grep;
    return (input) => tool.execute({ pattern: "needle", ...input }, { workspace });
  }

  test.each([
    ["one file", { "src/a.md": "needle\n".repeat(1000) }],
    ["many files", many(1100, (n) => `src/a/${n}.md`)],
    ["ignored files", { ".gitignore": "a/\n", ...many(11, (n) => `src/a/${n}.ts`, "needle\n".repeat(100)) }],
  ])("finds what its glob names beside 1,000 hits in %s", async (_, others) => {
    const grep = await grepOn(await project({ ...others, "src/z/app.ts": "needle\n" }));
    expect(await grep({ path: "src/**/*.ts" })).toBe("1 match across 1 file\n---\nsrc/z/app.ts:1:1: needle");
  });

  test("knows white space as JavaScript does", async () => {
    const grep = await grepOn(await project({ "a.md": "x\u00a0y\n" }));
    for (const pattern of ["x\\sy", "x[\\s,]y"]) expect(await grep({ pattern })).toContain("1 match");
    expect(await grep({ pattern: "x\\Sy" })).toContain("0 matches");
  });

  test("tells of its own cut", async () => {
    const grep = await grepOn(await project({ "a.md": "needle\n".repeat(600), "b.md": "needle\n".repeat(600) }));
    expect(await grep({})).toContain("(truncated at 1000)");
  });

  test("searches a symlink to a file, as on a local folder", async () => {
    const fs = await project({ "AGENTS.md": "needle\n", "src/a.ts": "" });
    for (const [target, name] of Object.entries({ "../AGENTS.md": "l.md", "..": "up", gone: "gone.md" }))
      await fs.symlink(target, `/workspace/src/${name}`);
    expect(await (await grepOn(fs))({ path: "src" })).toBe("1 match across 1 file\n---\nsrc/l.md:1:1: needle");
  });
});

test("MCP's tools put the project's files first in an answer that they cut", async () => {
  const filesystem = await project({ ...many(2100, (n) => `node_modules/${n}.ts`), "src/app.ts": "needle\n" });
  const shell = new WorkspaceShell({ filesystem });
  const context = { shell, files: new AgentFiles(filesystem, shell), signal: new AbortController().signal };
  const { text: names } = await globTool.call({ pattern: "*.ts" }, context);
  expect(names).toMatch(/^\/workspace\/src\/app.ts\n.*truncated: \d+ of 2101 lines/s);
  const { text: lines } = await grepTool.call({ pattern: "needle" }, context);
  expect(lines).toMatch(/^\/workspace\/src\/app.ts:1:needle\n.*truncated: \d+ of 2101 lines/s);
  expect(await grepTool.call({ pattern: "a\\nb" }, context)).toMatchObject({ isError: true });
  expect(globTool.inputSchema).toEqual({
    type: "object",
    properties: {
      pattern: { type: "string", description: expect.stringContaining("A glob") },
      path: { type: "string", description: expect.any(String) },
    },
    required: ["pattern"],
    additionalProperties: false,
  });
});
