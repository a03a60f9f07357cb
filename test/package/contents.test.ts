import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import ts from "typescript";
import { describe, expect, test } from "vitest";
import { checkout, packed, userEnv } from "../support/packed.ts";

const run = promisify(execFile);
const { tarball, unpacked } = await packed();
const dist = join(unpacked, "dist");
const tool = (name: string) => join(checkout, "node_modules/.bin", name);

const EXPORTS = {
  index: {
    values: ["FsError", "S3CachedFs", "S3CachedFsManager"],
    types:
      `CallOptions Change Commit CopyOptions ExportOptions FsErrorCode GetOptions HistoryOptions ImportOptions ListOptions
      MergeOptions MergeResult Tags ListPage ListedObject ListedWorkspace ManagerConfig MountConfig ObjectStore PatchOptions Place PutOptions PutResult Range Revision Scope WatchOptions Snapshot Stat
      Stats StoredObject TransferProgress TransferResult`.split(/\s+/),
  },
  shell: {
    values: ["WorkspaceShell", "registerSandboxProvider"],
    types: `ExecOptions ExecResult OutputChunk Provider ShellOptions WorkspaceExecOptions WorkspaceExecResult
      WorkspaceShellOptions LogChunk LogOptions ProcessResult ProcessStatus WorkspaceProcess Enforcer Enforcers
      ProviderOptions SandboxBind SandboxPlan SandboxProvider SandboxSpec SpawnOptions TerminalSize Machine Secret`.split(
      /\s+/,
    ),
  },
  "just-bash": {
    values: ["AcceleratedJustBashFs", "AcceleratedJustBashShell"],
    types: ["ExecOptions", "ExecResult", "JustBashFsOptions", "ShellOptions"],
  },
  http: { values: ["workspaceHandler"], types: ["Access", "WorkspaceHandlerOptions"] },
  flue: {
    values: ["AcceleratedFlueSandboxApi", "acceleratedFsSandbox", "closeAllSandboxes"],
    types: ["AcceleratedFsSandbox", "AcceleratedFsSandboxOptions"],
  },
  ai: { values: ["workspaceSandbox"], types: ["WorkspaceSandbox", "WorkspaceSandboxOptions"] },
  mastra: {
    values: ["S3CachedFilesystem", "S3CachedSandbox"],
    types: ["S3CachedFilesystemOptions", "S3CachedSandboxOptions"],
  },
};

/** The packages that loading this file loads at once. */
function eagerImports(name: string, seen = new Set<string>()): string[] {
  if (seen.has(name)) return [];
  seen.add(name);
  const imports = readFileSync(join(dist, name), "utf8").matchAll(/^(?:import|export)\b(?:.* from)? "(.+)";$/gm);
  return [...imports].flatMap(([, from]) => (from.startsWith(".") ? eagerImports(from.slice(2), seen) : from));
}

test.each(Object.entries(EXPORTS))("%s exports these values and no others", async (entry, { values }) => {
  const code = `console.log(JSON.stringify(Object.keys(await import("${pathToFileURL(join(dist, `${entry}.js`))}"))))`;
  const { stdout } = await run(process.execPath, ["--input-type=module", "-e", code]);
  expect(JSON.parse(stdout).sort()).toEqual(values);
});

test.each(Object.keys(EXPORTS))("%s loads neither the peers, nor the SDK, nor what only the CLI needs", (entry) => {
  const unwanted =
    /^(just-bash|@flue|@mastra|@modelcontext|ai$|@opentelemetry|@aws-sdk|@smithy|commander|cli-progress|diff|iconv|csv|@?hono)/;
  const own = { mastra: ["@mastra/core/workspace"], http: ["hono", "hono/body-limit", "hono/html"] }[entry] ?? [];
  expect([...new Set(eagerImports(`${entry}.js`).filter((name) => unwanted.test(name)))].sort()).toEqual(own);
  expect(eagerImports(`${entry}.js`)).toContain("p-limit");
});

describe.skipIf(process.versions.bun)("the tarball, which is the same for both runtimes", () => {
  test("holds the build, the licence and the README", async () => {
    const { stdout } = await run("tar", ["-tzf", tarball]);
    const chunk = /^package\/dist\/[\w-]+-[\w-]{8}\.(js|d\.ts)$/;
    const entries = [
      ...Object.keys(EXPORTS),
      "cli",
      "s3cfs-interpreter",
      "s3cfs-watchdog",
      "s3cfs-checkpoint",
      "s3cfs-sqlite",
    ].flatMap((name) => [`dist/${name}.js`, `dist/${name}.d.ts`]);
    const deploy = [
      "systemd/s3cfs@.service",
      "kubernetes/rbac.yaml",
      "kubernetes/network-policy.yaml",
      "kubernetes/server.yaml",
      "docker/Dockerfile",
      "server.js",
    ];
    // The eight letters of "watchdog" look like a chunk's hash.
    const named = stdout.split("\n").filter((path) => path && (!chunk.test(path) || path.includes("/s3cfs-watchdog.")));
    expect(named.sort()).toEqual(
      [...entries, ...deploy.map((name) => `deploy/${name}`), "LICENSE", "README.md", "package.json"]
        .map((path) => `package/${path}`)
        .sort(),
    );
  });

  test("declares these types and no others", () => {
    const files = Object.keys(EXPORTS).map((entry) => join(dist, `${entry}.d.ts`));
    const program = ts.createProgram(files, { noResolve: true, noLib: true, types: [] });
    const checker = program.getTypeChecker();
    const declared = files.map((file) =>
      checker
        .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
        .map(({ name }) => name)
        .sort(),
    );
    expect(declared).toEqual(Object.values(EXPORTS).map(({ values, types }) => [...values, ...types].sort()));
  });

  test("has one FsError for all entries, and no path of the build", () => {
    const codeOf = (names: string[]) => names.map((name) => readFileSync(join(dist, name), "utf8")).join("");
    // The supervisor is a program apart.
    const server = readdirSync(dist).filter((name) => !name.startsWith("supervisor-program"));
    expect(codeOf(server).match(/FsError = class|^class FsError/gm)).toHaveLength(1);
    expect(codeOf(readdirSync(dist))).not.toContain("s3cfs-pack-");
  });

  test("passes publint and Are the Types Wrong", async () => {
    const check = (name, args) =>
      run(tool("node"), [tool(name), ...args], { env: userEnv() }).then(
        () => "",
        (error) => error.stdout + error.stderr,
      );
    expect(await check("publint", ["--strict", tarball])).toBe("");
    expect(await check("attw", [tarball, "--profile", "esm-only", "--no-definitely-typed"])).toBe("");
  });
});
