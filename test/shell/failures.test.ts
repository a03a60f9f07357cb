import { describe, expect, test } from "vitest";
import { FsError } from "../../src/index.ts";
import { WorkspaceShell } from "../../src/shell/shell.ts";
import { ok, waypoint, workbench } from "./workbench.ts";

const READS = [
  "cat f",
  "cat f 2>/dev/null || true",
  "cat f 2>&1 | wc -l; exit 0",
  "grep -r one . 2>/dev/null",
  "grep -rnH -F -- one .",
  "rg one",
  "x=$(cat f); echo done",
  "wc -l < f",
  "bash -c 'head -1 f' || :",
  "sed -i s/one/1/ f",
  `awk 'BEGIN { getline < "f"; print "three" >> "f" }'`,
];

describe.each(READS)("a read in mid-command: %s", (command) => {
  async function cold() {
    const bench = workbench();
    await bench.seed("printf 'one\\ntwo\\n' > f");
    return { bench, ...(await bench.shell({}, { storeTimeoutMs: 2000 })) };
  }

  test("that fails gives 74 and the cause, and damages nothing", async () => {
    const { bench, fs, shell } = await cold();
    bench.fail("get", new FsError("EACCES", "the store refused s3:GetObject"));
    const result = await shell.exec(command);
    expect(result).toMatchObject({ stdout: "", exitCode: 74 });
    expect(result.stderr).toMatch(/^bash: EACCES: the store refused s3:GetObject/m);
    expect(result.stderr).not.toMatch(/no such file|too many commands/i);
    bench.heal();
    expect(await fs.readFile("/workspace/f", "utf8")).toBe("one\ntwo\n");
  });

  test("that succeeds gives 0", async () => {
    const { shell } = await cold();
    expect(await shell.exec(command)).toMatchObject({ stderr: "", exitCode: 0 });
  });
});

test("a script stops at a failed read, keeps what came before, and the shell recovers", async () => {
  const bench = workbench();
  await bench.seed("echo precious > f");
  const { fs, shell } = await bench.shell({}, { storeTimeoutMs: 1000 });
  bench.fail("get");
  const result = await shell.exec("echo start; echo 1 > first; cat f > copy; mv copy f; echo end");
  expect(result).toMatchObject({ stdout: "start\n", exitCode: 74 });
  expect(result.stderr).toMatch(/EIO.*the disk is on fire/);
  bench.heal();
  expect(await shell.exec("cat f first")).toEqual(ok("precious\n1\n"));
  expect((await fs.history())[0].exitCode).toBe(74);
});

test("a file that is really missing is no failure of the store", async () => {
  const { shell } = await workbench().shell();
  expect(await shell.exec("cat f")).toEqual({ stdout: "", stderr: "cat: f: No such file or directory\n", exitCode: 1 });
  expect(await shell.exec("cat f 2>/dev/null || true; rm -f f")).toEqual(ok());
});

test("a commit that fails gives 74, and the runner hands over the error", async () => {
  const bench = workbench();
  const runner = new WorkspaceShell({ filesystem: await bench.mount({ storeTimeoutMs: 500 }) });
  bench.fail("put");
  const result = await runner.run("echo x > f; echo written");
  expect(result).toMatchObject({ stdout: "written\n", exitCode: 74, failure: { code: "EIO" } });
  expect(result.stderr).toMatch(/EIO.*the disk is on fire/);
  expect(await runner.run("ls")).toMatchObject({ stdout: "", exitCode: 74 });
});

test("a closed mount gives 74", async () => {
  const { fs, shell } = await workbench().shell();
  await fs.close();
  expect(await shell.exec("true")).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("EBADF") });
});

test("a takeover in mid-command gives 74 with ESTALE", async () => {
  const bench = workbench();
  const { command, reached, release } = waypoint();
  const { shell } = await bench.shell({ bashOptions: { customCommands: [command] } }, { leaseMs: 200 });
  await shell.exec("echo mine > f");
  const stalled = Promise.withResolvers();
  const running = shell.exec("waypoint; echo lost > f");
  await reached;
  // The first writer's next renewal never arrives in time.
  bench.before("put", () => {
    bench.before("put", undefined);
    return stalled.promise;
  });
  const other = await bench.shell({}, { leaseWaitMs: 20_000 });
  expect(await other.shell.exec("echo theirs > f")).toEqual(ok());
  stalled.resolve();
  release();
  expect(await running).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("ESTALE") });
  expect(await shell.exec("cat f")).toEqual(ok("theirs\n"));
});

describe("over quota", () => {
  const limited = () => workbench().shell({}, { quota: { bytes: 1000, files: 3 } });

  test.each([
    "seq 1000 > f",
    "seq 1000 >> f",
    "seq 1000 > new",
    "seq 1000 >> new",
    "{ seq 1000 > f; } 2>/dev/null || true",
    "seq 1000 | tee f > /dev/null 2>&1; true",
    "exec 3> f; seq 1000 >&3",
    `sed -i "s/old/$(seq -s. 1000)/" f`,
  ])("%s gives 74 and changes nothing", async (command) => {
    const { fs, shell } = await limited();
    await shell.exec("echo old > f; touch -d 2020-01-02 f");
    const { mtime } = await fs.stat("/workspace/f");
    const result = await shell.exec(command);
    expect(result).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("EDQUOT") });
    expect(result.stderr).not.toMatch(/no such file/i);
    expect(await shell.exec("ls; cat f")).toEqual(ok("f\nold\n"));
    expect((await fs.stat("/workspace/f")).mtime).toEqual(mtime);
  });

  test("in files", async () => {
    const { shell } = await limited();
    expect((await shell.exec("touch a b c d 2>/dev/null; true")).exitCode).toBe(74);
    expect(await shell.exec("rm a; touch d; ls")).toEqual(ok("b\nc\nd\n"));
  });

  test("an earlier truncation is not taken back with a later write", async () => {
    const { shell } = await limited();
    expect((await shell.exec("echo old > f; : > f; seq 1000 >> f")).exitCode).toBe(74);
    expect(await shell.exec("wc -c < f")).toEqual(ok("0\n"));
  });

  test("a write within it succeeds", async () => {
    const { shell } = await limited();
    expect(await shell.exec("seq 200 > f; seq 100 > f; : > g; wc -l < f")).toEqual(ok("100\n"));
  });
});
