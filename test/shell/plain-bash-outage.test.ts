import { Bash } from "just-bash";
import { expect, onTestFinished, test, vi } from "vitest";
import { FsError } from "../../src/index.ts";
import { AcceleratedJustBashFs } from "../../src/shell/just-bash.ts";
import { StoredFiles } from "../../src/vfs/stored.ts";
import { ok, workbench } from "./workbench.ts";

const NOTES = "b\na\n";

/** `notes` is in the store and in no cache, and the store refuses to give it. `heal` is also a command. */
async function outage() {
  const bench = workbench();
  const first = await bench.mount();
  await first.mkdir("/workspace");
  await first.writeFile("/workspace/notes", NOTES);
  await first.writeFile("/workspace/other", "other\n");
  await first.snapshot("packed");
  await first.close();
  const filesystem = await bench.mount();
  const fs = new AcceleratedJustBashFs(filesystem);
  const heal = { name: "heal", execute: async () => bench.heal() ?? ok() };
  const bash = new Bash({ fs, cwd: "/workspace", customCommands: [heal] });
  bench.fail("get", new FsError("EACCES", "the test refuses this get"));
  // just-bash rejects where a redirection fails.
  const exec = (script) => bash.exec(script).catch((error) => ({ exitCode: 1, stderr: error.message }));
  return { bench, fs, exec, read: (name) => filesystem.readFile(`/workspace/${name}`, "utf8") };
}

test.each([
  "sort notes > t; mv t notes",
  "sort notes > t; cp t notes",
  'text=$(cat notes); echo "$text" > notes',
  "cat notes | sort | tee notes",
  "cat notes > backup; rm notes",
  "cat notes; cd ..; rm -r workspace",
  "sort notes | (heal; cat > t); mv t notes",
  'text=$(cat notes); heal; echo "$text" > other',
  "(sort notes; heal) > t; wc -l notes; mv t notes",
  "(sort notes; heal) > t; cp t u; wc -l notes; mv u notes",
  "mkdir o; (sort notes; heal) > o/notes; wc -l notes; cp -r o/. .",
  "(sort notes; heal) > t; diff notes t; mv t u; cp u other",
])("a failed read costs no file: %s", async (script) => {
  const { bench, exec, read } = await outage();
  expect((await exec(script)).exitCode).not.toBe(0);
  bench.heal();
  expect([await read("notes"), await read("other")]).toEqual([NOTES, "other\n"]);
});

test("every write fails with the read's error while that read does", async () => {
  const { fs } = await outage();
  const error = await fs.readFile("/workspace/notes").catch((error) => error);
  expect(error).toMatchObject({ code: "EACCES" });
  for (const write of [
    () => fs.writeFile("/workspace/new", "x"),
    () => fs.appendFile("/workspace/notes", "x"),
    () => fs.mkdir("/workspace/d"),
    () => fs.rm("/workspace/notes"),
    () => fs.mv("/workspace/notes", "/workspace/m"),
    () => fs.symlink("notes", "/workspace/l"),
    () => fs.chmod("/workspace/notes", 0o600),
  ]) {
    await expect(write(), String(write)).rejects.toBe(error);
  }
  await fs.writeFile("/dev/null", "x");
});

test("once the store is back, the same script works, and so does every write after it", async () => {
  const { bench, exec, read } = await outage();
  await exec("sort notes > t; mv t notes");
  bench.heal();
  expect(await exec("echo new > new")).toMatchObject(ok());
  expect((await exec("rm other")).stderr).toMatch(/EACCES.*has been read again/);
  expect(await exec("sort notes > t; mv t notes; rm other")).toMatchObject(ok());
  expect(await read("notes")).toBe("a\nb\n");
});

test("what was written after the failure holds nothing up once it has been removed", async () => {
  const { exec, read } = await outage();
  await exec("(sort notes; heal) > t");
  expect(await exec("rm t; sort notes >> t; mv t notes")).toMatchObject(ok());
  expect(await read("notes")).toBe("a\nb\n");
});

test("a missing file is no failure", async () => {
  const { bench, exec } = await outage();
  bench.heal();
  expect(await exec("cat absent 2>/dev/null; cat . 2>/dev/null; echo x > notes; cat notes")).toMatchObject(ok("x\n"));
});

test("after a pause, only the file that was not read is kept, also under a new name", async () => {
  const { bench, exec, read } = await outage();
  await exec("cat notes");
  bench.heal();
  expect(await exec("echo 1 > new; echo 2 > new")).toMatchObject(ok());
  vi.setSystemTime(Date.now() + 2000);
  onTestFinished(() => vi.useRealTimers());
  expect(await exec("echo 3 > other; rm other; mv notes moved")).toMatchObject(ok());
  expect((await exec("rm moved")).exitCode).toBe(1);
  expect(await read("moved")).toBe(NOTES);
  expect(await exec("cat moved; rm moved")).toMatchObject(ok(NOTES));
});

test("a file that is too large for the shell is kept in the same way, and stops no other write", async () => {
  const { bench, exec, read } = await outage();
  bench.heal();
  const { readFile } = StoredFiles.prototype;
  const spy = vi.spyOn(StoredFiles.prototype, "readFile").mockImplementation(function (path, maxBytes) {
    return readFile.call(this, path, path.endsWith("/notes") ? 1 : maxBytes);
  });
  onTestFinished(() => spy.mockRestore());
  expect((await exec("sort notes > t; rm notes; mv t notes")).exitCode).toBe(1);
  expect(await exec("echo x > new")).toMatchObject(ok());
  expect(await read("notes")).toBe(NOTES);
});
