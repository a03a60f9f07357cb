import fc from "fast-check";
import { Bash, InMemoryFs } from "just-bash";
import { describe, expect, test } from "vitest";
import { AcceleratedJustBashFs } from "../../src/shell/just-bash.ts";
import { resolvePath } from "../../src/vfs/resolve-path.ts";
import { ok, waypoint, workbench } from "./workbench.ts";

async function adapter(bench = workbench()) {
  return new AcceleratedJustBashFs(await bench.mount(), { primePathCache: true });
}

/** What a sequence of calls returns or throws, and leaves behind. */
async function observe(fs, calls) {
  await fs.mkdir("/w/d/empty", { recursive: true });
  await fs.writeFile("/w/d/f", "é\n");
  const seen = [];
  for (const [method, ...args] of calls) {
    const outcome = await fs[method](...args).catch((error) => error.message.split(":")[0]);
    seen.push(outcome instanceof Uint8Array ? [...outcome] : outcome);
  }
  for (const path of fs
    .getAllPaths()
    .filter((path) => path.startsWith("/w"))
    .sort()) {
    const { isFile, isDirectory, isSymbolicLink, mode } = await fs.lstat(path);
    seen.push({ path, isDirectory, isSymbolicLink, mode, bytes: isFile && (await fs.readFileBytes(path)) });
  }
  return seen;
}

test.each(
  Object.entries({
    "creates parents": [
      ["writeFile", "/w/a/b/f", "x"],
      ["appendFile", "/w/c/f", "x"],
      ["cp", "/w/d/f", "/w/e/f"],
      ["link", "/w/d/f", "/w/g/f"],
      ["symlink", "../d", "/w/h/l"],
      ["mv", "/w/d", "/w/i/d"],
    ],
    "creates none for a missing source": [
      ["cp", "/w/no", "/w/a/f"],
      ["mv", "/w/no", "/w/b/f"],
      ["link", "/w/no", "/w/c/f"],
      ["mkdir", "/w/e/f"],
    ],
    removes: [
      ["rm", "/w/d"],
      ["rm", "/w/d/empty"],
      ["rm", "/w/no"],
      ["rm", "/w/no", { force: true }],
      ["rm", "/w/d", { recursive: true }],
    ],
    "copies and merges trees": [
      ["symlink", "f", "/w/d/l"],
      ["cp", "/w/d", "/w/e"],
      ["writeFile", "/w/e/own", "x"],
      ["cp", "/w/d", "/w/e", { recursive: true }],
      ["cp", "/w/d", "/w/d/in", { recursive: true }],
    ],
    "speaks every encoding": ["utf8", "ascii", "binary", "latin1", "base64", "hex"].flatMap((encoding) => [
      ["readFile", "/w/d/f", { encoding }],
      ["writeFile", `/w/${encoding}`, "c3a9", encoding],
      ["appendFile", `/w/${encoding}`, new Uint8Array([0, 255])],
      ["readFileBuffer", `/w/${encoding}`],
    ]),
    "takes untidy paths": [
      ["readFile", "w//d/./empty/../f/"],
      ["readdir", "/../w/d/"],
      ["exists", "/w/d/f/g"],
      ["exists", "/w/\0"],
    ],
    "creates exclusively": [
      ["createExclusive", "/w/f", { mode: 0o600 }],
      ["createExclusive", "/w/f", { mode: 0o644 }],
      ["createExclusive", "/w/e", { mode: 0o700, directory: true }],
      ["symlink", "nowhere", "/w/l"],
      ["createExclusive", "/w/l", { mode: 0o600 }],
      ["createExclusive", "/w/no/f", { mode: 0o600 }],
    ],
    "follows links": [
      ["symlink", "d", "/w/l"],
      ["realpath", "/w/l/f"],
      ["readlink", "/w/l"],
      ["readlink", "/w/d"],
      ["readdirWithFileTypes", "/w"],
      ["readFile", "/w/l"],
      ["chmod", "/w/d/f", 0o700],
    ],
  }),
)("as InMemoryFs, it %s", async (_name, calls) => {
  expect(await observe(await adapter(), calls)).toEqual(await observe(new InMemoryFs(), calls));
});

test("it resolves paths as InMemoryFs does", () => {
  const path = fc.string({ unit: fc.constantFrom("/", ".", "..", "a", "\n") });
  const memory = new InMemoryFs();
  const property = fc.property(path, path, (base, to) => resolvePath(base, to) === memory.resolvePath(base, to));
  fc.assert(property, { seed: 3, numRuns: 2000 });
});

describe("under a plain Bash", () => {
  test("each write is durable when it resolves, and the layout is not stored", async () => {
    const bench = workbench();
    const bash = new Bash({ fs: await adapter(bench) });
    const script = "ls; echo a > f; cp f g; ls no 2> /dev/null; mv g $(mktemp); cat <(cat /tmp/*); which cat";
    expect(await bash.exec(script)).toMatchObject(ok("a\n/usr/bin/cat\n"));
    const reader = await bench.mount({ mode: "readonly" });
    expect(await reader.readdir("/")).toEqual(["home", "tmp"]);
    expect(await reader.readFile("/home/user/f", "utf8")).toBe("a\n");
  });

  test("concurrent process substitutions do not collide", async () => {
    const { command, reached, release } = waypoint();
    const bash = new Bash({ fs: await adapter(), customCommands: [command] });
    const first = bash.exec("f() { waypoint; cat $1; }; f <(echo first)");
    await reached;
    expect(await bash.exec("cat <(echo second)")).toMatchObject(ok("second\n"));
    release();
    expect(await first).toMatchObject(ok("first\n"));
  });

  test("the store may use timers and process.env", async () => {
    const bench = workbench();
    const bash = new Bash({ fs: await adapter(bench) });
    const seen = [];
    bench.before("put", () => new Promise((resolve) => setTimeout(resolve)).then(() => seen.push(process.env.PATH)));
    expect(await bash.exec("mkdir /d")).toMatchObject(ok());
    expect(seen).toEqual([process.env.PATH]);
  });

  test("timers fire during a busy command", async () => {
    const bash = new Bash({
      fs: await adapter(),
      executionLimits: { maxLoopIterations: Infinity, maxCommandCount: Infinity },
    });
    const result = await bash.exec("while [ -d / ]; do :; done", { signal: AbortSignal.timeout(50) });
    expect(result.exitCode).toBe(124);
  });

  test("cp follows symlinks at both ends, and knows a hard link for the same file", async () => {
    const bash = new Bash({ fs: await adapter(), cwd: "/" });
    const script = "echo a > a; echo b > b; ln -s a la; ln -s b lb; cp la lb; test -L lb && cat b; ln a h; cp a h";
    expect(await bash.exec(script)).toMatchObject({ stdout: "a\n", stderr: "cp: 'a' and '/h' are the same file\n" });
  });
});
