import { expect, test } from "vitest";
import { ok, workbench } from "./workbench.ts";

async function reader(options = {}) {
  const bench = workbench();
  await bench.seed("mkdir d; echo x > f");
  return { bench, ...(await bench.shell(options, { mode: "readonly" })) };
}

test.each([
  "rm -f f",
  "echo y > f",
  "echo y >> new 2>/dev/null || true",
  "touch new 2>/dev/null; true",
  "sed -i s/x/y/ f",
  "echo y | tee f",
  "mkdir -p d/e || :",
  "chmod 600 f",
  "mv f /tmp/",
  "ln -s f l",
])("%s gives 74 with EROFS", async (command) => {
  const { shell } = await reader();
  const result = await shell.exec(command);
  expect(result).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("EROFS: read-only file system") });
  expect(result.stderr).not.toMatch(/no such file/i);
  expect(await shell.exec("ls; cat f")).toEqual(ok("d\nf\nx\n"));
});

test("a script goes on after a refused write, and a true 'No such file' stays", async () => {
  const { shell } = await reader();
  expect(await shell.exec("rm -f f; cat f missing")).toMatchObject({
    stdout: "x\n",
    stderr: expect.stringContaining("cat: missing: No such file"),
    exitCode: 74,
  });
});

test("what writes nothing to the workspace succeeds", async () => {
  const { fs, shell } = await reader();
  const script = "cat f 2>/dev/null; mkdir -p d /tmp; rm -f missing; diff <(cat f) f > /dev/null";
  expect(await shell.exec(script)).toEqual(ok("x\n"));
  expect(fs.stats().requests.put).toBe(0);
});

test("/tmp is scratch space, private to the shell and kept between its commands", async () => {
  const { bench, fs, shell } = await reader();
  const script = "t=$(mktemp -d); cp -r . $t/w; mv $t/w /tmp/copy; ln -s /workspace/f /tmp/l; echo y >> /tmp/copy/f";
  expect(await shell.exec(script)).toEqual(ok());
  expect(await shell.exec("cat copy/f l; ls copy", { cwd: "/tmp" })).toEqual(ok("x\ny\nx\nd\nf\n"));
  expect(await fs.exists("/tmp/copy")).toBe(false);
  const other = await bench.shell({}, { mode: "readonly" });
  expect(await other.shell.exec("ls /tmp")).toEqual(ok());
});

test.each(["/not/there", "/tmp/work"])("a missing base cwd %s is shown as an empty folder", async (cwd) => {
  const { shell } = await reader({ cwd });
  expect(await shell.exec("pwd; ls; find .; cd ..; cat /workspace/f")).toEqual(ok(`${cwd}\n.\nx\n`));
});

test("a mount of the past reads it, even from before the cwd existed", async () => {
  const bench = workbench();
  const { fs, shell } = await bench.shell();
  await fs.writeFile("/notes", "old\n");
  const at = fs.revision;
  await shell.exec("echo new > /notes");
  const past = await bench.shell({}, { at });
  expect(await past.shell.exec("pwd; ls; cat /notes")).toEqual(ok("/workspace\nold\n"));
  expect((await past.shell.exec("touch f")).exitCode).toBe(74);
});

test("only what can be written passes for writable", async () => {
  const { shell } = await reader();
  const script = "touch /tmp/t; for p in f d /bin/ls /tmp/t /dev/null; do [ -w $p ] && echo $p; done; find . -writable";
  expect(await shell.exec(script)).toEqual(ok("/tmp/t\n/dev/null\n"));
});
