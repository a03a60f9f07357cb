import { Bash, InMemoryFs } from "just-bash";
import { expect, test } from "vitest";

// Each test pins a fault of just-bash that src/simulated works around, or that docs/reference/simulated-shell.md lists.
// When one fails, upstream has changed, and the workaround or the line in the docs can go.

const run = (script, options = {}, execOptions = {}) => new Bash({ cwd: "/w", ...options }).exec(script, execOptions);

function withMethods(methods) {
  return Object.assign(new InMemoryFs({ "/w/f": "one\n" }), methods);
}

const failing = (method, code) => withMethods({ [method]: () => Promise.reject(new Error(`${code}: failed`)) });

test("it lays out /bin and /dev only on a filesystem with synchronous writes", async () => {
  const memory = new InMemoryFs();
  const names = Object.getOwnPropertyNames(InMemoryFs.prototype).filter((name) => !name.endsWith("Sync"));
  const fs = Object.fromEntries(names.map((name) => [name, memory[name].bind(memory)]));
  expect((await run("echo x > /dev/null; mkdir -p /usr/bin; ls", { fs })).exitCode).toBe(127);
  expect(await memory.readFile("/dev/null")).toBe("x\n");
});

test("it runs in a cwd that does not exist", async () => {
  expect(await run("pwd", {}, { cwd: "/nowhere" })).toMatchObject({ stdout: "/nowhere\n", exitCode: 0 });
});

test("concurrent commands share /dev/fd/63", async () => {
  const bash = new Bash();
  const results = await Promise.all(
    ["a", "b"].map((word) => bash.exec(`f() { sleep 0.05; cat $1; }; f <(echo ${word})`)),
  );
  expect(results.map(({ stdout }) => stdout)).not.toEqual(["a\n", "b\n"]);
});

test("it blocks timers inside filesystem calls", async () => {
  const fs = withMethods({ mkdir: async () => void setTimeout(() => {}) });
  expect((await run("mkdir d", { fs })).stderr).toMatch(/setTimeout is blocked/);
});

test("it passes off a failed read as a missing file", async () => {
  expect((await run("cat f", { fs: failing("readFileBuffer", "EIO") })).stderr).toMatch(/No such file/);
});

test("rm -f hides every error", async () => {
  expect((await run("rm -f f", { fs: failing("rm", "EROFS") })).exitCode).toBe(0);
});

test("awk's >> overwrites a file that it could not read", async () => {
  const fs = failing("readFile", "EIO");
  await run(`awk 'BEGIN { print "two" >> "f" }'`, { fs });
  expect(await fs.readFileBytes("/w/f")).toBe("two\n");
});

test("a failed redirection rejects", async () => {
  await expect(run("echo x > f", { fs: failing("writeFile", "EROFS") })).rejects.toThrow("EROFS");
});

test("a redirection truncates in one write and fills in another", async () => {
  const writes = [];
  await run("echo x > f", { fs: withMethods({ writeFile: async (_path, data) => void writes.push(data) }) });
  expect(writes).toEqual(["", "x\n"]);
});

test("an abort exits 124 as a deadline does, and both lose the output", async () => {
  const lost = { stdout: "", exitCode: 124 };
  expect(await run("echo a; sleep 600", {}, { signal: AbortSignal.timeout(50) })).toMatchObject(lost);
  expect(await run("echo a; sleep 600", { executionLimits: { maxExecutionTimeMs: 50 } })).toMatchObject(lost);
});

test("a busy loop starves timers", async () => {
  const options = { executionLimits: { maxCommandCount: 5000 } };
  expect((await run("while :; do :; done", options, { signal: AbortSignal.timeout(1) })).exitCode).toBe(126);
});

test("its default limits refuse ordinary work", async () => {
  expect((await run("seq 500000")).exitCode).toBe(126);
});

test("it strips the indentation of some here-documents", async () => {
  expect((await run("cat <<\\END\n  a\nEND")).stdout).toBe("a\n");
});

test.each([
  ["{ cat f; } > out", "\xff", "\xc3\xbf"],
  ["printf '\\xff' > out", "", "\xc3\xbf"],
  ["cp f out; sed -i s/a/b/ out", "a\xe9\n", "b\xef\xbf\xbd\n"],
  ["cp f out; sed -i s/a/b/ out", "\xef\xbb\xbfa\n", "b\n"],
])("it changes bytes: %s", async (script, before, after) => {
  const fs = new InMemoryFs({ "/w/f": Buffer.from(before, "latin1") });
  await run(script, { fs });
  expect(await fs.readFileBytes("/w/out")).toBe(after);
});

test.each([
  ["head -c 8 /dev/zero", ""],
  ["echo a | cat /dev/stdin", ""],
  ["echo a | tee /dev/stderr > /dev/null", ""],
  ["ln -s nowhere l; rm -f l; ls", "l\n"],
])("it answers wrongly: %s", async (script, stdout) => {
  expect(await run(script)).toMatchObject({ stdout, stderr: "", exitCode: 0 });
});
