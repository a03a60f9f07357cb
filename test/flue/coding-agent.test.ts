import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { startChild } from "../support/child.ts";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { userEnv } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";
import { startAgent } from "./agent.ts";
import { bash, edit, ok, read, write } from "./script.ts";

const TEST = `
import assert from "node:assert";
import { test } from "node:test";
import { total } from "./total.js";
test("adds", () => assert.equal(total([1, 2, 3]), 6));
`;
const PASSED = ok(expect.stringMatching(/pass 1\n.* fail 0\n(?!.*exited with)/s));
const CHECK = "git fsck --strict --no-progress && git status --short && git log --format=%s";

/** A package with a module and a program, as npm would fetch it. */
function tarball(): Buffer {
  const cwd = folderOf({
    "package/package.json": JSON.stringify({ name: "add", version: "1.0.0", bin: "cli.js" }),
    "package/index.js": "module.exports = (a, b) => a + b;",
    "package/cli.js": "#!/usr/bin/env node\nconsole.log(require('.')(40, 2));",
  });
  return execFileSync("tar", ["-cz", "package"], { cwd });
}

/** The machine's own Node and npm, which a version manager keeps outside /usr. */
function toolchain(): string[] {
  const node = execFileSync("node", ["-p", "process.execPath"], { env: userEnv(), encoding: "utf8" });
  return node.startsWith("/usr/") ? [] : [dirname(dirname(node))];
}

test.skipIf(!hasMinio || !hasBubblewrap)(
  "an agent installs, tests and commits, is killed, and its work is whole on another machine and in a fork",
  async () => {
    const bucket = await freshBucket();
    const provider = { type: "bubblewrap", expose: toolchain() };
    const env = { npm_config_audit: "false", npm_config_update_notifier: "false" };
    const machine = (mount = {}) => ({
      mount: { ...bucket, prefix: "agents/coder", leaseMs: 2000, leaseWaitMs: 60_000, ...mount },
      managerConfig: { cacheRoot: tempDir(), checkoutRoot: join(tempDir(), "checkouts") },
      provider,
      env,
    });
    onTestFinished(closeAllSandboxes);
    await (await acceleratedFsSandbox(machine()).filesystem()).writeFile("/tmp-add.tgz", tarball());
    await closeAllSandboxes();

    const steps = [
      write("package.json", JSON.stringify({ type: "module", scripts: { test: "node --test" } })),
      write("total.js", 'import add from "add";\nexport const total = (all) => all.reduce(add, 1);\n'),
      write("total.test.js", TEST),
      write(".gitignore", "node_modules\n"),
      bash("mv /tmp-add.tgz add.tgz && npm install ./add.tgz"),
      bash("npm test"),
      edit("total.js", "add, 1", "add, 0"),
      bash("npm test"),
      bash("git init -q && git add -A && git commit -qm 'Add total' && git status --short"),
    ];
    const first = startChild(join(import.meta.dirname, "agent-process.ts"), { options: machine(), steps });
    onTestFinished(() => first.kill());
    await first.printed(1);
    await first.kill();
    expect(await first.ended).toBe("SIGKILL");
    expect(JSON.parse(first.lines[0]).slice(4)).toEqual([
      ok(expect.stringContaining("added 1 package")),
      ok(expect.stringMatching(/fail 1\n.*exited with code 1$/s)),
      ok(expect.stringContaining("Successfully")),
      PASSED,
      ok("(no output)"),
    ]);

    const agent = await startAgent();
    onTestFinished(agent.stop);
    const second = machine();
    agent.use(() => acceleratedFsSandbox(second));
    expect(await agent.send("second", read("package.json"))).toEqual([ok(expect.stringContaining("file:add.tgz"))]);
    expect(existsSync(second.managerConfig.checkoutRoot)).toBe(false);
    expect(await agent.send("second", bash(CHECK), bash("npm test"), bash("node_modules/.bin/add"))).toEqual([
      ok("Add total"),
      PASSED,
      ok("42"),
    ]);

    const fs = await acceleratedFsSandbox(second).filesystem();
    const { revision } = fs;
    expect(
      await agent.send("second", bash("rm -rf .git"), bash(CHECK), () => fs.restore(revision), bash(CHECK)),
    ).toEqual([ok("(no output)"), ok(expect.stringContaining("not a git repository")), ok("Add total")]);

    await fs.snapshot("template");
    const fork = machine({ prefix: "agents/fork", from: { prefix: "agents/coder", snapshot: "template" } });
    agent.use(() => acceleratedFsSandbox(fork));
    expect(await agent.send("fork", bash("npm test"), bash(`git commit -q --allow-empty -m Fork && ${CHECK}`))).toEqual(
      [PASSED, ok("Fork\nAdd total")],
    );
    agent.use(() => acceleratedFsSandbox(second));
    expect(await agent.send("second", bash(CHECK))).toEqual([ok("Add total")]);
  },
  300_000,
);
