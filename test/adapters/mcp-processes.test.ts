import { once } from "node:events";
import { createInterface } from "node:readline";
import { describe, expect, test } from "vitest";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { start } from "../cli/s3cfs.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { folder, mount, reader } from "../workspace/helpers.ts";
import { connect, message } from "./mcp-client.ts";

const REAL = hasBubblewrap ? "bubblewrap" : "local";
const until = (name: string) => `until [ -e ${name} ]; do sleep 0.02; done`;
const idIn = (answer: string) => /^Started process (\w+)\.$/.exec(answer)[1];

async function serve(place: { directory: string }, flags: string[], sdk?: string) {
  const connection = await connect(["mcp", "-w", place.directory, ...flags], { sdk });
  const spawn = async (command: string, more?: object) =>
    idIn(await connection.ok("start_process", { command, ...more }));
  return { ...connection, spawn };
}

describe.each([
  ["just-bash", "1.x"],
  [REAL, "2.x"],
])("on %s, with the %s client", (provider, sdk) => {
  test("a process is started, read, fed, waited for and killed, and an exit that is told is durable", async () => {
    const place = folder();
    const { ok, fails, spawn } = await serve(place, ["--provider", provider], sdk);
    const saved = async (name: string) => (await reader(place)).readFile(`/workspace/${name}`, "utf8");
    expect(await ok("list_processes", {})).toBe("No processes.");

    let id = await spawn(`${until("go")}\necho built | tee out`);
    expect(await ok("wait_for_process", { id, timeout: 0.05 })).toBe("(no new output)\n[Still running]");
    expect(await fails("write_process_input", { id, text: "x" })).toContain("start it with stdin set");
    await ok("write", { path: "go", content: "" });
    expect(await ok("wait_for_process", { id })).toMatch(/^built\n\[Exit code 0, at revision \d+\]$/);
    expect(await saved("out")).toBe("built\n");
    expect(await ok("read_process_output", { id })).toMatch(/^\(no new output\)\n\[Exit code 0/);

    id = await spawn("cat > typed; seq 5000; exit 3", { stdin: true });
    expect(await fails("write_process_input", { id })).toContain("give text, or set close");
    await Promise.all(
      [{ text: "é\n" }, { text: "b", close: true }].map((it) => ok("write_process_input", { id, ...it })),
    );
    const end = await fails("wait_for_process", { id });
    expect(end).toMatch(/\n5000\n\[Output truncated: \d+ bytes, 5000 lines are new.* offset 1\.\]\n\[Exit code 3,/);
    expect(end.split("\n").length).toBeLessThanOrEqual(2000);
    expect(await fails("read_process_output", { id, offset: 7 })).toMatch(/^7\n8\n.*of 5000. Go on with offset/s);
    expect(await fails("write_process_input", { id, text: "late" })).toContain("EBADF");
    expect(await saved("typed")).toBe("é\nb");

    id = await spawn("sleep 100", { timeout: 0.05 });
    expect(await fails("wait_for_process", { id })).toContain("[Exit code 124 (timed out)");

    id = await spawn("echo kept > begun; sleep 100");
    await ok("bash", { command: "until [ -s begun ]; do sleep 0.02; done" });
    const revertOfWrite = async (path: string) => {
      const [, revision] = /revision (\d+)/.exec(await ok("write", { path, content: "" }));
      return ok("revert", { revision: Number(revision), dryRun: path === "first" });
    };
    // Only just-bash saves a process's writes as part of the next commit.
    expect((await revertOfWrite("first")).includes("/begun")).toBe(provider === "just-bash");
    expect(await revertOfWrite("second")).toMatch(/^Reverted .*\ndeleted: \S+second\n$/);
    expect(await ok("list_processes", {})).toMatch(
      new RegExp(`^${id} .* running .*\\n.* exited 124 .*\\n.* exited 3 .*\\n.* exited 0 .*done\\\\necho built.*\\n$`),
    );
    expect(await ok("kill_process", { id })).toContain("[Exit code 143 (SIGTERM)");
    expect(await saved("begun")).toBe("kept\n");
    expect(await fails("kill_process", { id: "../x" })).toContain('there is no process "../x"');
  });

  test.each(["the end of stdin", "SIGTERM"])("%s stops it, and keeps what it wrote", async (how) => {
    const place = folder();
    const server = start(["mcp", "-w", place.directory, "--provider", provider]);
    const answers = createInterface(server.stdout)[Symbol.asyncIterator]();
    server.stdin.write(message(1, "start_process", { command: `${until("go")}; echo kept > file; sleep 100` }));
    await answers.next();
    server.stdin.write(message(2, "bash", { command: "touch go; until [ -s file ]; do sleep 0.02; done" }));
    await answers.next();
    if (how === "SIGTERM") server.kill(how);
    else server.stdin.end();
    expect((await once(server, "close"))[0]).toBe(how === "SIGTERM" ? 143 : 0);
    const fs = await mount(place);
    expect(await fs.readFile("/workspace/file", "utf8")).toBe("kept\n");
    if (provider === "just-bash") return;
    const [process] = await new WorkspaceShell({ filesystem: fs, provider }).listProcesses();
    expect([(await process.status()).state, process.details().isSettled]).toEqual(["exited", true]);
  });
});

test("a process whose writes were refused is an error, whatever its exit code", async () => {
  const place = folder();
  await (await mount({ ...place, quota: { bytes: 1000 } })).close();
  const { fails, spawn } = await serve(place, ["--provider", REAL]);
  const id = await spawn("seq 5000 > big; echo done");
  expect(await fails("wait_for_process", { id })).toMatch(/^done\n\[It has ended, but .*EDQUOT/);
});

test("a real process talks as it runs, a read-only server only watches it, and it outlives a killed server", async () => {
  const place = folder();
  const first = await serve(place, ["--provider", REAL, "--autosave-ms", "3600000"]);
  const id = await first.spawn(`trap '' TERM; while read -r line; do echo "$line" | tee -a heard; done; sleep 100`, {
    stdin: true,
  });
  for (const text of ["one\n", "two\n"]) {
    await first.ok("write_process_input", { id, text });
    await expect
      .poll(() => first.ok("read_process_output", { id }), { timeout: 30_000 })
      .toBe(`${text}[Still running]`);
  }

  const watcher = await serve(place, ["--provider", REAL, "--readonly"]);
  expect(await watcher.ok("read_process_output", { id })).toBe("one\ntwo\n[Still running]");
  expect(await watcher.fails("write_process_input", { id, text: "three\n" })).toContain("EPERM");
  expect(await watcher.fails("kill_process", { id })).toContain("EROFS");
  expect(await watcher.ok("kill_process", { id: await watcher.spawn("sleep 100") })).toContain("[Exit code 143");

  const closed = new Promise((resolve) => Object.assign(first.client, { onclose: resolve }));
  process.kill(first.transport.pid, "SIGKILL");
  await closed;
  const next = await serve(place, ["--provider", REAL, "--autosave-ms", "3600000"]);
  expect(await next.ok("kill_process", { id })).toMatch(/^one\ntwo\n\[Exit code 137 \(SIGKILL\)/);
  expect(await (await reader(place)).readFile("/workspace/heard", "utf8")).toBe("one\ntwo\n");
});

test("the undo that restore names brings back what a process had written and not yet saved", async () => {
  const { ok, spawn } = await serve(folder(), ["--provider", REAL, "--autosave-ms", "3600000"]);
  const id = await spawn("echo late > file; echo written; sleep 100");
  await expect.poll(() => ok("read_process_output", { id }), { timeout: 30_000 }).toContain("written");
  const [, undo] = /restore (\d+)\.$/.exec(await ok("restore", { revision: 0 }));
  await ok("restore", { revision: Number(undo) });
  expect(await ok("read", { path: "file" })).toBe("late\n");
});
