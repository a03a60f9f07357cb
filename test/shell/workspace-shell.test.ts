import * as justBash from "just-bash";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { FsError } from "../../src/index.ts";
import { MiB } from "../../src/limits.ts";
import { flag } from "../../src/options.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { providers } from "../../src/shell/providers.ts";
import { ok, waypoint, workbench } from "./workbench.ts";

const refusal = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });

async function newShell(options = {}) {
  const filesystem = await workbench().mount();
  return { filesystem, shell: new WorkspaceShell({ filesystem, ...options }) };
}

/** Adds the provider "scripted", whose commands are `run`. */
function scripted(run, rest = {}) {
  const open = ({ filesystem }) => {
    const simulated = new WorkspaceShell({ filesystem, provider: "just-bash" });
    return { describe: () => "scripted", files: (fs) => simulated.files(fs), run, ...rest };
  };
  providers.set("scripted", { options: { fast: flag }, open });
  onTestFinished(() => void providers.delete("scripted"));
  return { provider: "scripted" };
}

function useEnv(value) {
  vi.stubEnv("S3CFS_PROVIDER", value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

test("exec gives the revision that the command left", async () => {
  const { filesystem, shell } = await newShell();
  const { revision } = await shell.exec("echo 1 > f");
  expect(revision).toBe((await filesystem.history())[0].revision);
  expect(await shell.exec("cat f")).toEqual({ ...ok("1\n"), revision });
  expect((await shell.exec("echo 2 > f")).revision).toBeGreaterThan(revision);
});

test("onOutput gets what a cut result lacks, and the verdict", async () => {
  const { shell } = await newShell({ output: { maxBytes: 200 } });
  const seen = { stdout: "", stderr: "" };
  const onOutput = ({ stream, text }) => {
    seen[stream] += text;
  };
  expect((await shell.exec("seq 1000; echo e >&2", { onOutput })).stdout.length).toBeLessThan(200);
  await shell.exec("true", { onOutput, signal: AbortSignal.abort() });
  expect(seen.stdout.split("\n")).toHaveLength(1001);
  expect(seen.stderr).toBe("e\nbash: the command was aborted\n");
});

test("an onOutput that throws rejects exec, and loses no write", async () => {
  const { filesystem, shell } = await newShell();
  const onOutput = () => JSON.parse("{");
  await expect(shell.exec("echo x | tee f", { onOutput })).rejects.toThrow(SyntaxError);
  expect((await filesystem.history())[0].exitCode).toBe(0);
});

test("close aborts a running command, keeps its writes, and leaves the workspace open", async () => {
  const { command, reached } = waypoint();
  const { filesystem, shell } = await newShell({ bashOptions: { customCommands: [command] } });
  const running = shell.exec("echo x > f; waypoint");
  await reached;
  await shell.close();
  expect((await filesystem.history())[0].exitCode).toBe(130);
  expect((await running).exitCode).toBe(130);
  await expect(shell.exec("true")).rejects.toEqual(refusal("EBADF", "closed"));
  await shell.close();
});

describe("the choice of provider", () => {
  test.each([undefined, "just-bash", "Just-Bash", { type: "just-bash" }])("%o is just-bash", async (provider) => {
    useEnv("");
    expect((await newShell({ provider })).shell.describe()).toContain("simulated");
  });

  test.each([
    [{ provider: "constructor" }, "there is no provider 'constructor'; use just-bash"],
    [{ provider: {} }, "provider must be a provider's name"],
    [{ provider: { type: "scripted", fats: true } }, "did you mean fast?"],
    [{ provider: { type: "scripted", fast: 1 } }, "provider.fast must be true or false"],
    [{ provider: { type: "just-bash", localPaths: [] } }, "no option 'localPaths'"],
    [{ provider: "scripted", bashOptions: {} }, "bashOptions is an option of just-bash"],
    [{ provder: "scripted" }, "did you mean provider?"],
  ])("%o is refused", async (options, text) => {
    scripted();
    await expect(newShell(options)).rejects.toEqual(refusal("EINVAL", text));
  });

  test("S3CFS_PROVIDER holds only where nothing else asks for one", async () => {
    scripted();
    useEnv("scripted");
    const { filesystem, shell } = await newShell();
    expect(shell.describe()).toBe("scripted");
    for (const options of [{ provider: "just-bash" }, { bashOptions: {} }, { Bash: justBash.Bash }]) {
      expect(new WorkspaceShell({ filesystem, ...options }).describe()).toContain("simulated");
    }
    expect(await new AcceleratedJustBashShell({ filesystem }).exec("echo a")).toEqual(ok("a\n"));
    useEnv("nowhere");
    expect(() => new WorkspaceShell({ filesystem })).toThrow(refusal("EINVAL", "which S3CFS_PROVIDER names"));
  });
});

describe("any provider", () => {
  test("has its bytes joined into characters, its output spilled and its writes committed", async () => {
    const { filesystem, shell } = await newShell({
      output: { maxBytes: 400 },
      ...scripted(async ({ command, write }) => {
        await command.fs.writeFile("/f", "x");
        for (const byte of Buffer.from("é".repeat(300))) write("stdout", Uint8Array.of(byte));
        return { exitCode: 3 };
      }),
    });
    const { stderr, exitCode } = await shell.exec("work");
    expect(await filesystem.readFile(/Full output: (\S+)/.exec(stderr)[1], "utf8")).toBe("é".repeat(300));
    expect([exitCode, await filesystem.history()]).toMatchObject([3, [{ exitCode: 3 }]]);
  });

  test("is waited for after a timeout, and what it then stages is kept", async () => {
    const { filesystem, shell } = await newShell(
      scripted(async ({ command, cancellation }) => {
        await new Promise((resolve) => cancellation.onStop(resolve));
        await command.fs.writeFile("/f", "x");
        return { exitCode: 143 };
      }),
    );
    expect((await shell.exec("work", { timeoutMs: 200 })).exitCode).toBe(124);
    expect(await filesystem.exists("/f")).toBe(true);
  });

  test.each([
    [true, 0],
    [false, 130],
  ])("that has said that its program exited (%s) gets %d for a later abort", async (says, exitCode) => {
    const abort = new AbortController();
    const { shell } = await newShell(
      scripted(async ({ exited }) => {
        if (says) exited();
        abort.abort();
        return { exitCode: 0 };
      }),
    );
    expect((await shell.exec("work", { signal: abort.signal })).exitCode).toBe(exitCode);
  });

  test("may refuse with 74", async () => {
    const { shell } = await newShell(
      scripted(async ({ fail }) => {
        fail(new FsError("EDQUOT", "too much"));
        return { exitCode: 0 };
      }),
    );
    expect(await shell.exec("work")).toMatchObject({ exitCode: 74, stderr: "bash: EDQUOT: too much\n" });
  });

  test("is stopped when it prints without end", async () => {
    const text = "y".repeat(MiB);
    const { shell } = await newShell(
      scripted(async ({ write, cancellation }) => {
        while (!cancellation.isStopped) write("stdout", text);
        return { exitCode: 0 };
      }),
    );
    const { exitCode, stderr } = await shell.exec("yes");
    expect([exitCode, stderr]).toEqual([74, expect.stringContaining("more than 256 MiB")]);
  });
});

describe("a just-bash that no longer fits is refused before any command", () => {
  const changed = (change) =>
    class extends justBash.Bash {
      constructor(options) {
        super(options);
        change(this);
      }
    };
  const reworded = (from, to) =>
    changed((bash) => {
      const { logResult } = bash;
      bash.logResult = (result) => logResult.call(bash, { ...result, stderr: result.stderr.replace(from, to) });
    });

  test.each([
    ["private parts", changed((bash) => delete bash.limits)],
    ["words a failed read", reworded("No such file", "Nothing here")],
    ["transform plugins", class {}],
  ])("%s", async (text, Bash) => {
    const { filesystem, shell } = await newShell({ Bash });
    await expect(shell.exec("touch /f")).rejects.toEqual(refusal("ENOTSUP", text));
    expect(await filesystem.readdir("/")).toEqual([]);
  });
});
