import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { type } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { lacksChromium, launch, watchForMisdeeds } from "../http/browser.ts";
import { checkout, packed, userEnv } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";

const INSTALL_MS = 1_800_000;
const read = (path: string) => readFileSync(join(checkout, path), "utf8");
const { devDependencies, peerDependencies } = JSON.parse(read("package.json"));
const tool = (name: string) => join(checkout, "node_modules/.bin", name);
const pinned = (...names: string[]) => names.map((name) => `${name}@${devDependencies[name]}`);

/** Resolves with stdout. Installers see the machine's own Node, however old; `runtime` puts a supported one first. */
async function run(cwd: string, [program, ...args]: string[], { runtime = true } = {}): Promise<string> {
  const env = userEnv();
  if (runtime) env.PATH = `${join(checkout, "node_modules/node/bin")}:${env.PATH}`;
  // Bun keeps its downloads under this folder, which the tests have pointed at an empty one.
  if (!runtime) delete env.XDG_CACHE_HOME;
  const running = promisify(execFile)(program, args, { cwd, env });
  running.child.stdin.end();
  const { stdout } = await running.catch((error) => {
    throw new Error(`exit ${error.code}: ${error.message}${error.stdout}`);
  });
  return stdout;
}

/** A repository of the checkout as it stands, with nothing that git ignores. */
async function gitUrl(): Promise<string> {
  const folder = tempDir();
  const filter = (path: string) => !/\/(node_modules|dist|\.git|\.tools)$/.test(path);
  cpSync(checkout, folder, { recursive: true, filter });
  const git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], ["commit", "-m", "test"]]) await run(folder, [...git, ...args]);
  return `git+${pathToFileURL(folder)}`;
}

/** Flue 2.3.0 cannot be imported without these. */
const FLUE_PINS = { "@earendil-works/pi-ai": "1.3.0", "@earendil-works/pi-agent-core": "1.3.0" };

/** Each with its peer, if it needs one, and a call that runs a command. */
const ENTRIES = [
  ["shell", undefined, 'new entry.WorkspaceShell(options).exec("echo ran")'],
  ["ai", undefined, 'entry.workspaceSandbox(options).run({ command: "echo ran" })'],
  ["just-bash", "just-bash", 'new entry.AcceleratedJustBashShell({ filesystem }).exec("echo ran")'],
  ["flue", "@flue/runtime", '(await entry.acceleratedFsSandbox(options).createSandbox({ id: "a" })).exec("echo ran")'],
  ["mastra", "@mastra/core", 'new entry.S3CachedSandbox(options).executeCommand("echo ran")'],
];

const MANAGERS = {
  npm: {
    add: ["npm", "install", "--prefer-offline"],
    remove: ["npm", "uninstall", "--prefer-offline"],
    git: [],
    // Each install of just-bash would compile its optional addons for xz and zstd, which nothing here uses.
    peers: ["--ignore-scripts"],
    runtime: tool("node"),
    s3cfs: ["npx", "--no", "--", "s3cfs"],
  },
  bun: {
    add: [tool("bun"), "add"],
    remove: [tool("bun"), "remove"],
    git: ["--trust"],
    peers: [],
    runtime: tool("bun"),
    s3cfs: [tool("bun"), "x", "--bun", "--no-install", "s3cfs"],
  },
};

// Each case names its own runtime, so running them under both of vitest's would only repeat them.
describe.skipIf(process.versions.bun).concurrent.each([
  ["npm", "git URL"],
  ["bun", "git URL"],
  ["npm", "tarball"],
  ["bun", "tarball"],
])("installed with %s from a %s", (manager, origin) => {
  const { add, remove, git, peers, runtime, s3cfs } = MANAGERS[manager];
  let project: string;
  const addPeers = (...names: string[]) => run(project, [...add, ...peers, ...pinned(...names)], { runtime: false });

  beforeAll(async () => {
    project = folderOf({
      "package.json": JSON.stringify({ type: "module", overrides: FLUE_PINS }),
      "in/file.txt": "hello\n",
    });
    const from = origin === "tarball" ? [(await packed()).tarball] : [...git, await gitUrl()];
    await run(project, [...add, ...from], { runtime: false });
  }, INSTALL_MS);

  test.sequential("without the peers, the root entry point works, and shell and exec say what to install", async () => {
    expect(Object.keys(peerDependencies).filter((name) => existsSync(join(project, "node_modules", name)))).toEqual([]);
    copyFileSync(join(checkout, "test/package/consumer/root.ts"), join(project, "root.ts"));
    expect(await run(project, [runtime, "root.ts"])).toBe("hello\nENOENT\n");

    for (const args of [["shell"], ["exec", "ls"]]) {
      await expect(run(project, [...s3cfs, ...args])).rejects.toThrow(/^exit 1: .*npm install just-bash\n$/s);
    }
    expect(existsSync(join(project, ".s3cfs"))).toBe(false);
    await run(project, [...s3cfs, "import", "in"]);
    expect(await run(project, [...s3cfs, "diff", "0"])).toContain("+hello\n");
  });

  test.skipIf(lacksChromium).sequential("so do the supervisor, and the page in a browser", async () => {
    const program = [runtime, "node_modules/.bin/s3cfs"];
    await run(project, [...program, "exec", "--provider", "local", "uname > system.txt"]);
    const ui = spawn(runtime, [program[1], "ui"], {
      cwd: project,
      env: userEnv(),
      stdio: ["ignore", "pipe", "ignore"],
    });
    const browser = await launch();
    try {
      const [url] = await once(createInterface(ui.stdout), "line");
      const page = await browser.newPage();
      const misdeeds = watchForMisdeeds(page, url);
      await page.goto(url);
      await page.getByText("uname > system.txt").click();
      expect(await page.locator(".text.add").textContent()).toBe(type());
      for (const role of ["link", "button"] as const) await page.getByRole(role, { name: "Undo" }).click();
      await page.getByText("Undone as revision").waitFor();
      expect(misdeeds).toEqual([]);
    } finally {
      ui.kill();
      await browser.close();
    }
    expect(await run(project, [...program, "diff", "0"])).not.toContain("system.txt");
  });

  test.runIf(origin === "tarball").sequential("so does every other command", async () => {
    const commands =
      "export out, log, snapshot s, fork s child, restore 0, status, gc, check, doctor, destroy --yes -w child";
    for (const command of commands.split(", "))
      await run(project, [runtime, "node_modules/.bin/s3cfs", ...command.split(" ")]);
    expect(readFileSync(join(project, "out/file.txt"), "utf8")).toBe("hello\n");
  });

  // Installing each peer in turn takes minutes, and a git URL gives the same files.
  const fromTarball = test.runIf(origin === "tarball").sequential;

  fromTarball("each entry point works with only its own peer", { timeout: INSTALL_MS }, async () => {
    const mount = `import { S3CachedFsManager } from "s3-bun-cached-fs";
      const filesystem = await new S3CachedFsManager({ cacheRoot: "cache" }).mount({ directory: "own-peer", leaseWaitMs: 60000 });
      const options = { filesystem, provider: "local" };`;
    const program = (entry: string, call: string) => [
      runtime,
      ...(manager === "npm" ? ["--input-type=module"] : []),
      "-e",
      `import * as entry from "s3-bun-cached-fs/${entry}"; ${mount} process.stdout.write((await ${call}).stdout); await filesystem.close();`,
    ];
    for (const [entry, peer, call] of ENTRIES) {
      if (peer) await addPeers(peer);
      expect(await run(project, program(entry, call)), entry).toBe("ran\n");
      if (peer) await run(project, [...remove, peer], { runtime: false });
    }
    expect(await run(project, [...s3cfs, "mcp", "--provider", "local"])).toBe("");
  });

  test.sequential("with the peers, all entry points, s3cfs exec and the README's example run", {
    timeout: INSTALL_MS,
  }, async () => {
    await addPeers("just-bash", "@flue/runtime", "@types/node");
    copyFileSync(join(checkout, "test/package/consumer/all.ts"), join(project, "all.ts"));
    expect(await run(project, [runtime, "all.ts"])).toBe("hello\nhello\n");
    expect(await run(project, [...s3cfs, "exec", "echo $((6 * 7))"])).toBe("42\n");

    writeFileSync(join(project, "readme.ts"), /```ts\n(.*?)```/s.exec(read("README.md"))[1]);
    expect(await run(project, [runtime, "readme.ts"])).toBe("hello\n\n");
  });

  test.sequential.each([
    ["nodenext", "nodenext"],
    ["bundler", "preserve"],
  ])("their types check under %s", async (resolution, module) => {
    const options = `--noEmit --strict --skipLibCheck --target es2022 --lib es2022 --types node --moduleResolution ${resolution} --module ${module}`;
    expect(await run(project, [tool("tsc"), ...options.split(" "), "root.ts", "all.ts", "readme.ts"])).toBe("");
  });
});
