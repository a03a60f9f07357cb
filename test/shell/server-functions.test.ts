import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { bytesOutput, DefenseInDepthBox, defineCommand, NetworkAccessDeniedError } from "just-bash";
import { createGit } from "just-git";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { FsError } from "../../src/index.ts";
import { MiB } from "../../src/limits.ts";
import { ok, waypoint, workbench } from "./workbench.ts";

// The functions of `bashOptions` stay in the server, while just-bash runs apart from it.

const PROBES = { commandModules: [new URL("./probe-commands.ts", import.meta.url)] };
const PATIENCE = { timeout: 100_000, interval: 20 };
const never = () => new Promise(() => {});
const show = (value) => ok(`${JSON.stringify(value)}\n`);
const outcome = (call) => (async () => call())().then(String, (error) => `${error.code}: ${error.message}`);
const response = (url, body) => ({ status: 200, statusText: "OK", headers: { a: "b" }, body: Buffer.from(body), url });
const withCommand = (execute, more = {}) => ({ customCommands: [defineCommand("c", execute)], ...more });
const shellWith = (bashOptions, more = {}) => workbench().shell({ bashOptions, ...more });

class Greeter {
  name = "c";
  #word = "hello";
  async execute(args) {
    return ok(`${this.#word} ${args}\n`);
  }
}

describe("a custom command does what it does without isolation", () => {
  const READS_STDIN = "printf 'a\\nb\\n' > in; exec 3< in; c <&3; read line <&3; echo \"[$line]\"";
  /** What it shows, the command or all of `bashOptions`, a script, and a part of the output. */
  const CASES = [
    ["arguments", async (args, { cwd }) => show([args, cwd]), "cd /tmp; c 'a b' '' é", '[["a b","","é"],"/tmp"]'],
    ["a class", { customCommands: [new Greeter()] }, "c you", "hello you"],
    ["a lazy one", { customCommands: [{ name: "c", load: async () => new Greeter() }] }, "c a; c b", "a\nhello b"],
    [
      "a load that fails",
      { customCommands: [{ name: "c", load: () => Promise.reject(new Error("no code")) }] },
      "c; echo $?",
      "c: no code",
    ],
    ["a throw", () => Promise.reject(new TypeError("it broke")), "c; echo $?", "c: it broke"],
    ["a thrown string", () => Promise.reject("just so"), "c; echo $?", "c: just so"],
    ["no result", async () => {}, "c; echo $?", "1\n"],
    ["a result with more in it", async () => ({ ...ok("x"), exitCode: 3, more: Symbol() }), "c; echo $?", "x3"],
    [
      "bytes in and out",
      async (_, { stdin }) => ({ ...ok(), ...bytesOutput(stdin) }),
      "printf '\\xff\\x00é' > in; c < in | od -An -tx1; cat in | c > out; cmp in out",
      "ff 00 c3 a9",
    ],
    ["stdin that is left alone", async () => ok(), READS_STDIN, "[a]"],
    ["stdin that is read", async (_, { stdin }) => ok(stdin), READS_STDIN, "b\n[]"],
    ["stdin that is read as a file", async (_, { fs }) => ok(await fs.readFile("/dev/stdin")), READS_STDIN, "b\n[]"],
    [
      "the long stdin of a loop",
      async ([reads], context) => show(reads ? [context.stdin.length, context.stdin.slice(0, 3)] : []),
      "seq 3000 | while read n; do c; seq 2 $((n + 2000)) | c reads; [ $n = 3 ] && c reads; done",
      '[13887,"4\\n5"]',
    ],
    [
      "variables",
      async (_, { env, exportedEnv, assignShellVariable }) => {
        env.set("NEW", `${env.get("A")}!`).delete("B");
        await assignShellVariable("SET", "too");
        return show([env instanceof Map, exportedEnv.A, exportedEnv.B, env.get("SET"), env.has("B")]);
      },
      'A=1; export B=2; c; echo "$NEW,$B,$SET"',
      '[true,null,"2","too",false]\n1!,,too',
    ],
    [
      "files",
      async (_, { fs }) => {
        await fs.mkdir("/d/e", { recursive: true });
        await fs.writeFile("/d/f", Uint8Array.of(255, 0));
        await fs.appendFile("/d/f", "QQ==", "base64");
        await fs.utimes("/d/f", new Date(0), new Date(5000));
        await fs.symlink("f", "/d/l");
        const { mtime, size } = await fs.stat("/d/l");
        const bytes = new Uint8Array((await fs.readFileBuffer("/d/f")).buffer);
        const paths = fs.getAllPaths().sort();
        return show([mtime.getTime(), size, [...bytes], await fs.readdirWithFileTypes("/d"), paths]);
      },
      "c <(echo)",
      "[5000,3,[255,0,65]",
    ],
    [
      "errors of files",
      async (args, { fs, cwd }) =>
        show(await Promise.all(args.map((name) => outcome(() => fs.readFile(fs.resolvePath(cwd, name)))))),
      "echo x > f; c none . '' f/g; c f",
      "ENOTDIR: ENOTDIR",
    ],
    [
      "parents are created, modes not enforced, and `..` follows links",
      async ([name], { fs, cwd }) => fs.writeFile(fs.resolvePath(cwd, name), "x").then(() => ok()),
      "mkdir -p a/b; ln -s a/b l; chmod 500 a; c l/../new/f; find . -name f",
      "./a/new/f",
    ],
    [
      "devices",
      async ([path], { fs }) => {
        await fs.writeFile("/dev/stderr", await fs.readFile(path));
        await fs.writeFile("/dev/null", "gone");
        return ok();
      },
      "c <(echo substituted)",
      "substituted",
    ],
    [
      "writes in order with the script's",
      async ([n], { fs }) => {
        await fs.appendFile("/workspace/log", `${await fs.readFile(`/workspace/f${n}`)}`);
        return ok();
      },
      "for i in $(seq 30); do echo $i > f$i; c $i; echo - >> log; tail -2 log; done",
      "30\n-\n",
    ],
    [
      "a write that it does not await",
      async (_, { fs }) => {
        fs.writeFile("/workspace/f", "written").catch(() => {});
        return ok();
      },
      "c; sleep 0.1; cat f",
      "written",
    ],
    [
      "exec, into itself and side by side",
      async ([depth], { exec, cwd }) => {
        if (depth === "0") return exec("cat; echo $V", { cwd, stdin: "é", env: { V: "v" } });
        const results = await Promise.all([1, 2].map(() => exec(`c ${depth - 1}`, { cwd })));
        return ok(results.map(({ stdout }) => stdout).join(""));
      },
      "c 2",
      "év\n".repeat(4),
    ],
    [
      "an exec that waits for another",
      async (_, { exec, cwd }) => {
        const waiting = exec("until [ -e flag ]; do sleep 0.01; done; echo seen", { cwd });
        await exec("sleep 0.05; touch flag", { cwd });
        return waiting;
      },
      "c",
      "seen",
    ],
    [
      "an exec that it aborts",
      async (_, { exec, cwd }) => show((await exec("sleep 600", { cwd, signal: AbortSignal.timeout(20) })).exitCode),
      "c",
      "124",
    ],
    ["exec without end", (_, { exec, cwd }) => exec("c", { cwd }), "c; echo $?", "execution depth"],
    ["xargs and find", async (args) => show(args), "touch f; seq 2 | xargs -P2 -n1 c; find f -exec c {} +", '["2"]'],
    [
      "timeout",
      async (_, { signal }) => once(signal, "abort").then(() => ok()),
      "timeout 0.05 c; echo $?; echo on",
      "124\non",
    ],
    ...["cat", "grep", "rg"].map((name) => [
      `in place of ${name}`,
      { customCommands: [defineCommand(name, (args, { origCommand }) => origCommand(["-n", ...args]))] },
      `echo a > a; ${name} a a; echo a | ${name} a -`,
      "1",
    ]),
    ["in place of sqlite3", { customCommands: [defineCommand("sqlite3", async () => ok("mine"))] }, "sqlite3", "mine"],
    [
      "the rest of its context",
      async (_, ctx) => {
        await ctx.sleep(1);
        const kinds = Object.entries(ctx).map(([name, member]) => `${name} ${typeof member}`);
        const present = kinds.filter((kind) => !kind.endsWith("undefined")).sort();
        return show([ctx.limits.maxCallDepth, ctx.getRegisteredCommands(), [...ctx.fileDescriptors.keys()], present]);
      },
      "exec 7<<< seven; c",
      "],[7],[",
    ],
    [
      "a budget",
      withCommand(
        async (_, { executionScope }) => {
          executionScope.reserveBytes(10).release();
          for (;;) executionScope.consumeLimited("turn", 1, 50, "c");
        },
        { executionLimits: { maxWorkUnits: 1000 } },
      ),
      "c; echo on",
      "c: turn work limit exceeded (50)",
    ],
    [
      "fetch",
      withCommand(
        async (_, { fetch }) => {
          const { body, headers } = await fetch("https://example.invalid/", { headers: new Headers({ x: "y" }) });
          return show([Buffer.from(body).toString(), headers]);
        },
        { fetch: async (url, { headers }) => response(url, new Headers(headers).get("x")) },
      ),
      "c; curl -s -H 'x: z' https://example.invalid/",
      '["y",{"a":"b"}]\nz',
    ],
    [
      "a fetch that the network refuses",
      withCommand(
        async (_, { fetch }) =>
          show(await fetch("https://other.invalid/").catch((error) => error instanceof NetworkAccessDeniedError)),
        { network: { allowedUrlPrefixes: ["https://example.invalid/"] } },
      ),
      "c",
      "true",
    ],
    [
      "no defense in depth",
      withCommand(async (_, { fs }) => show(await fs.readdir("/workspace")), { defenseInDepth: false }),
      "touch f; c",
      '["f"]',
    ],
    [
      "one that is not trusted",
      { customCommands: [defineCommand("c", (args, { exec, cwd }) => exec(args[0], { cwd }), { trusted: false })] },
      "c 'echo ran'",
      "ran",
    ],
    [
      "one that is not trusted, and oversteps",
      { customCommands: [defineCommand("c", async () => show(new Function("return 1")()), { trusted: false })] },
      "c; echo on",
      "security violation",
    ],
    [
      "just-git",
      { customCommands: [createGit({ identity: { name: "A", email: "a@example.com" }, network: false })] },
      "git init > /dev/null; echo é > a; git add .; git commit -m One > /dev/null; echo b >> a; git diff; git log --format=%s",
      "+b\nOne",
    ],
  ];

  test.each(CASES)("%s", async (_, given, script, part) => {
    const bashOptions = typeof given === "function" ? withCommand(given) : given;
    const results = [];
    for (const isolation of [{}, false])
      results.push(await (await shellWith(bashOptions, { isolation })).shell.exec(script));
    expect(results[0]).toEqual(results[1]);
    expect(results[0].stdout + results[0].stderr).toContain(part);
  });
});

describe("a function", () => {
  test("may write any view of bytes, and is named if it gives no exit code", async () => {
    const view = new DataView(new TextEncoder().encode("abc").buffer, 1);
    const { shell } = await shellWith(
      withCommand((_, { fs }) => fs.writeFile("/f", view).then(() => ({ ...ok(), exitCode: null }))),
    );
    expect(await shell.exec("c || cat /f")).toMatchObject({
      stdout: "bc",
      stderr: expect.stringMatching(/^c: .*exitCode/),
    });
  });

  const heard = (hear) => async () => {
    hear();
    return ok();
  };
  const FUNCTIONS = {
    customCommands: [(hear) => withCommand(heard(hear)), "c"],
    fetch: [(hear) => ({ fetch: async (url) => response(url, hear()) }), "curl -s -o f https://example.invalid/"],
    sleep: [(hear) => ({ sleep: heard(hear) }), "sleep 600"],
    logger: [(hear) => ({ logger: Object.create({ info: hear, debug: hear }) }), "true"],
    trace: [(hear) => ({ trace: hear }), "trace"],
    coverage: [(hear) => ({ coverage: { hit: hear } }), "true"],
    invokeTool: [(hear) => ({ javascript: { invokeTool: async () => hear() } }), "js-exec -c 'tools.a.b()'"],
    onViolation: [(hear) => ({ defenseInDepth: { auditMode: true, onViolation: hear } }), "overstep"],
  };

  test.for(Object.keys(FUNCTIONS))(
    "%s runs in the caller's context, and just-bash elsewhere",
    async (name, { skip }) => {
      skip(name === "invokeTool" && "bun" in process.versions, "just-bash cannot run it under Bun");
      const [options, script] = FUNCTIONS[name];
      const request = new AsyncLocalStorage();
      const seen = [];
      const hear = () => String(seen.push(request.getStore()));
      const { shell } = await shellWith(options(hear), { ...PROBES, isolation: { memoryBytes: 512 * MiB } });
      for (const id of ["first", "second"]) {
        const { stdout, stderr } = await request.run(id, () => shell.exec(`${script}; pid`));
        expect([stderr, [0, process.pid].includes(Number(stdout))]).toEqual(["", false]);
        expect([...new Set(seen.splice(0))]).toEqual([id]);
      }
    },
  );

  test("leaves a script its cap on memory, and its end", async () => {
    const { command, reached, release } = waypoint();
    const { shell } = await shellWith(
      { customCommands: [command] },
      { ...PROBES, isolation: { memoryBytes: 64 * MiB } },
    );
    const abort = new AbortController();
    const running = shell.exec("waypoint; spin", { signal: abort.signal });
    await reached.then(release);
    expect((await shell.exec("waypoint; hold 400 spin")).exitCode).toBe(126);
    abort.abort();
    expect((await running).exitCode).toBe(130);
  });

  test("that logs hears the same, and can refuse a script", async () => {
    const logs = [];
    for (const isolation of [{}, false]) {
      const log = [];
      const info = (message, data) => {
        if (data.command?.includes("refused")) throw new Error("not this one");
        log.push([message, data]);
      };
      const { shell } = await shellWith({ logger: { info, debug: info } }, { isolation });
      logs.push([await shell.exec("echo out; ls none"), await shell.exec("echo refused"), log]);
    }
    expect(logs[0]).toEqual(logs[1]);
    expect(logs[0][1].stderr).toBe("bash: not this one\n");
  });

  test("that is not trusted may belong to shells with different defenses", async () => {
    DefenseInDepthBox.resetInstance();
    for (const _ of [1, 2]) {
      const onViolation = vi.fn();
      const customCommands = [defineCommand("c", async () => show(new Function("")), { trusted: false })];
      const { shell } = await shellWith({ customCommands, defenseInDepth: { onViolation } });
      expect((await shell.exec("c")).stderr).toContain("security violation");
      expect(onViolation).toHaveBeenCalledWith(expect.objectContaining({ type: "function_constructor" }));
    }
  });

  test("shares files with the script through a handle of its own", async () => {
    const copy = async ([n]) => {
      await fs.writeFile("/workspace/copy", await fs.readFile(`/workspace/f${n}`));
      return ok();
    };
    const { fs, shell } = await shellWith(withCommand(copy));
    const script = "for i in $(seq 60); do cat f* copy; echo $i > f$i; c $i; cmp copy f$i || echo $i >&2; done";
    expect(await shell.exec(`touch f copy; ${script} > /dev/null`)).toEqual(ok());
  });

  test("cannot hide a failure of the store", async () => {
    const bench = workbench();
    await bench.seed("head -c 300000 /dev/urandom > f");
    const read = async (_, { fs }) => ok(await fs.readFile("/workspace/f").catch(() => ""));
    const { shell } = await bench.shell({ bashOptions: withCommand(read) });
    await shell.exec("ls");
    bench.fail("get", new FsError("EACCES", "the disk is on fire"));
    expect(await shell.exec("c > copy")).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("on fire") });
  });
});

describe("a function that hangs", () => {
  test.each([
    ["c", (hang) => withCommand((_, { signal }) => hang(signal))],
    ["curl https://example.invalid/", (hang) => ({ fetch: (_, { signal }) => hang(signal) })],
  ])("is told of an abort, and left behind: %s", async (script, options) => {
    const abort = new AbortController();
    const signals = [];
    const hang = (signal) => {
      signals.push(signal);
      abort.abort();
      return never();
    };
    const { shell } = await shellWith(options(hang));
    expect((await shell.exec(script, { signal: abort.signal })).exitCode).toBe(130);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
  });

  test.each([
    ["has returned", "c return", 0],
    ["was left by timeout", "timeout 0.05 c", 124],
    ["lost its interpreter", "c crash", 74],
  ])("reaches nothing once its command %s, and is cleaned up after", async (_, script, exitCode) => {
    const strays = vi.fn();
    process.on("unhandledRejection", strays);
    onTestFinished(() => void process.off("unhandledRejection", strays));
    const cleanup = vi.fn();
    const late = Promise.withResolvers();
    const contexts = [];
    const linger = async ([how], context) => {
      contexts.push(context);
      context.executionScope.registerCleanup(cleanup);
      if (how === "crash") context.exec("crash", { cwd: "/" });
      return how === "return" ? ok() : late.promise.then(() => Promise.reject(new Error("too late")));
    };
    const first = await shellWith(withCommand(linger), PROBES);
    const { exitCode: code } = await first.shell.exec(script);
    const [context] = contexts;
    expect([code, context.signal.aborted, cleanup.mock.calls.length]).toEqual([exitCode, true, 1]);

    const { command, reached, release } = waypoint();
    const next = await shellWith({ customCommands: [command] }, PROBES);
    const running = next.shell.exec("waypoint; echo $LATE; ls");
    await reached;
    context.env.set("LATE", "late");
    context.fs.writeFile("/workspace/unawaited", "late");
    await expect(context.exec("touch late", { cwd: "/workspace" })).rejects.toMatchObject({ code: "ECANCELED" });
    late.resolve();
    await setImmediate();
    release();
    expect([await running, await first.shell.exec("ls")]).toEqual([ok("\n"), ok()]);
    expect(strays).not.toHaveBeenCalled();
  });
});

describe("a function that calls a shell's exec", () => {
  test("gets an interpreter, though its workspace has its whole share", async () => {
    let arrived = 0;
    const nested = async () => {
      arrived++;
      await vi.waitUntil(() => arrived >= 8, PATIENCE);
      return shell.exec("echo inner");
    };
    const { shell } = await shellWith(withCommand(nested));
    const results = await Promise.all(Array.from({ length: 8 }, () => shell.exec("c")));
    expect(results).toEqual(Array(8).fill(ok("inner\n")));
  });

  test("cannot start processes without end", async () => {
    const { shell } = await shellWith(withCommand(() => shell.exec("c")));
    expect(await shell.exec("c")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("more than 16 deep") });
  });
});
