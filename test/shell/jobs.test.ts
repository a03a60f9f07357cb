import { describe, expect, test } from "vitest";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { ok, workbench } from "./workbench.ts";

describe.each([{}, { isolation: false }])("with %o", (options) => {
  test("a job that nobody waits for is stopped, its writes are kept, and stderr gives the way round", async () => {
    const { fs, shell } = await workbench().shell(options);
    const script = "{ while :; do echo x; sleep 0.05; done > log & } 2>/dev/null; sleep 600 & echo started";
    const { stdout, stderr, exitCode } = await shell.exec(script, { timeoutMs: 60_000 });
    expect({ stdout, exitCode }).toEqual({ stdout: "started\n", exitCode: 0 });
    expect(stderr.match(/was still running after 2 s.*`wait`/g)).toHaveLength(2);
    const log = await fs.readFile("/workspace/log", "utf8");
    expect(log).toMatch(/^(?:x\n)+$/);
    expect(await shell.exec("sleep 0.2; cat log")).toEqual(ok(log));
  });

  test("a short job ends before the command does, and one that is waited for may take longer", async () => {
    const { shell } = await workbench().shell(options);
    const results = await Promise.all([
      shell.exec("(sleep 0.1; echo late > a; echo job) & echo script"),
      shell.exec("(sleep 2.2; echo slow) & wait"),
    ]);
    expect(results).toEqual([ok("script\njob\n"), ok("slow\n")]);
    expect(await shell.exec("cat a")).toEqual(ok("late\n"));
  });

  test("a timeout ends every stage and job, and keeps what an open file was given", async () => {
    const { shell } = await workbench().shell(options);
    await shell.exec(":");
    const script = "exec 3> f; echo kept >&3; echo out; sleep 600 & sleep 600 | cat; echo late > g";
    expect(await shell.exec(script, { timeoutMs: 1500 })).toMatchObject({ stdout: "out\n", exitCode: 124 });
    expect(await shell.exec("ls; cat f")).toEqual(ok("f\nkept\n"));
  });

  test.for([
    "{ seq 300000; sleep 600; } | cat > f",
    "{ seq 300000; while :; do echo x; sleep 0.02; done; } > f",
    "{ seq 300000; sleep 600; } > f & while :; do seq 10000; sleep 0.05; done > g",
  ])("a timeout keeps the end of a long output: %s", async (script) => {
    const { shell } = await workbench().shell(options);
    await shell.exec(":");
    expect(await shell.exec(script, { timeoutMs: 6000 })).toMatchObject({ exitCode: 124 });
    expect(await shell.exec("sed -n 300000p f")).toEqual(ok("300000\n"));
  });

  test("appends by two names of a file keep their order", async () => {
    const { shell } = await workbench().shell(options);
    const script =
      ": > f; ln f g; { seq 20000; echo go >&3; sleep 0.1; } 3>&1 >> f | { read go; echo x; sleep 0.02; } >> g";
    expect(await shell.exec(`${script}; tail -n 1 f`)).toEqual(ok("x\n"));
  });

  test("a reader of a file sees what is appended by its other name", async () => {
    const { shell } = await workbench().shell(options);
    const script = "echo a > f; ln f g; exec 3< f 4>> g; read x <&3; exec 5>&1 >&4; seq 9000; wc -l <&3 >&5";
    expect(await shell.exec(script)).toEqual(ok("9000\n"));
  });
});

test("a file that a pipeline both reads and overwrites is read whole", async () => {
  const { shell } = await workbench().shell();
  expect(await shell.exec("seq 400000 > f; cat f | tr 1 2 > f; wc -l < f")).toEqual(ok("400000\n"));
});

test("two sqlite3 of one pipeline take turns without waiting for each other", async () => {
  const { shell } = await workbench().shell();
  const script = `sqlite3 a 'create table t(x); insert into t values(7)'; { sleep 0.05; sqlite3 a .dump; } | sqlite3 b`;
  expect(await shell.exec(`${script}; sqlite3 b 'select x from t'`)).toEqual(ok("7\n"));
});

test("a write that the quota refuses fails its own command, so that `&&` keeps the original", async () => {
  const bench = workbench();
  const shell = new WorkspaceShell({ filesystem: await bench.mount({ quota: { bytes: 10_000 } }) });
  const result = await shell.exec("echo keep > o; { seq 10000; sleep 0.01; echo a; } | cat > f && mv f o; cat o");
  expect(result).toMatchObject({ stdout: "keep\n", exitCode: 74 });
});

test("a large file that a parallel command replaces is not read on as if it were the same", async () => {
  const { shell } = await workbench().shell();
  const reading = "seq 400000 > n; { read line; touch ready; until [ -e done ]; do sleep 0.01; done; wc -l; } < n";
  const [read] = await Promise.all([
    shell.exec(reading),
    shell.exec("until [ -e ready ]; do sleep 0.01; done; seq 300000 > t; mv t n; touch done"),
  ]);
  expect(read).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("another command has replaced") });
});

test("a write that would miss a surviving hard link is refused", async () => {
  const { shell } = await workbench().shell();
  const result = await shell.exec("echo a > f; ln f g; exec 3>> f; rm f; echo b >&3");
  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("another hard link") });
});

test.each(["f() { f; }; f", "x=1; while :; do x=$x$x; done"])("a limit ends the script: %s", async (script) => {
  const { shell } = await workbench().shell();
  expect(await shell.exec(`(${script}); echo on`)).toMatchObject({ stdout: "", exitCode: 126 });
});
