import { Bash, defineCommand } from "just-bash";
import { expect, test } from "vitest";
import { builtinNames } from "../../src/simulated/builtins/index.ts";
import { ok, workbench } from "./workbench.ts";

const upper = defineCommand("upper", async ([from, to], { fs, cwd }) => {
  await fs.writeFile(fs.resolvePath(cwd, to), (await fs.readFile(fs.resolvePath(cwd, from))).toUpperCase());
  return ok();
});

async function fetch(url, { body }) {
  return {
    status: 200,
    statusText: "OK",
    headers: {},
    body: Buffer.from(Buffer.from(body).toString().toUpperCase()),
    url,
  };
}

test.for([
  ["python3", { python: true }, `python3 -c "open('out', 'w').write(open('in').read().upper())"`],
  [
    "js-exec",
    { javascript: true },
    `js-exec -c "fs.writeFileSync('out', fs.readFileSync('in', 'utf8').toUpperCase())"`,
  ],
  ["curl", { fetch }, "curl -s --data-binary @in -o out https://example.invalid/"],
  ["a custom command", { customCommands: [upper] }, "upper in out"],
  [
    "sqlite3",
    {},
    `sqlite3 db "create table t(x); insert into t values('$(cat in)')"; sqlite3 db 'select upper(x) from t' > out`,
  ],
])("%s reads and writes the workspace", async ([, bashOptions, command], { skip }) => {
  const inMemory = await new Bash({ ...bashOptions, cwd: "/w", files: { "/w/in": "text\n" } }).exec(
    `${command}; cat out`,
  );
  skip(inMemory.stdout !== "TEXT\n" && "bun" in process.versions, "just-bash cannot run it under Bun");

  const bench = workbench();
  await bench.seed("echo text > in");
  const { shell } = await bench.shell({ bashOptions });
  expect(await shell.exec(command)).toEqual(ok());
  expect(await (await bench.mount({ mode: "readonly" })).readFile("/workspace/out", "utf8")).toBe("TEXT\n");
});

test("parallel sqlite3 commands lose no row", async ({ skip }) => {
  const inMemory = await new Bash().exec("sqlite3 :memory: 'select 1'");
  skip(inMemory.exitCode !== 0 && "bun" in process.versions, "just-bash cannot run it under Bun");
  const { shell } = await workbench().shell();
  await shell.exec("sqlite3 db 'create table t(x)'");
  await Promise.all([1, 2, 3].map((row) => shell.exec(`sqlite3 db 'insert into t values(${row})'`)));
  expect(await shell.exec("sqlite3 db 'select count(*) from t'")).toEqual(ok("3\n"));
});

test.each(["python3 -V", "js-exec -c 1", "curl https://example.invalid/"])("%s is off by default", async (command) => {
  const { shell } = await workbench().shell();
  expect((await shell.exec(command)).exitCode).toBe(127);
});

test("a user's own grep wins, and wraps the built-in", async () => {
  const grep = defineCommand("grep", (args, { origCommand }) => origCommand(["-i", ...args]));
  const { shell } = await workbench().shell({ bashOptions: { customCommands: [grep] } });
  expect(await shell.exec("echo A | grep a")).toEqual(ok("A\n"));
});

test("a user's command takes the place of the builtins that it would in just-bash, and of no other", async () => {
  const script = builtinNames().map((name) => `('${name}') 2> /dev/null | grep mine:`);
  const customCommands = builtinNames().map((name) => defineCommand(name, async () => ok(`mine: ${name}\n`)));
  const { stdout } = await new Bash({ customCommands }).exec(script.join("\n"));
  expect(stdout).toContain("mine: unalias\n");
  const { shell } = await workbench().shell({ bashOptions: { customCommands } });
  expect((await shell.exec(script.join("\n"))).stdout).toBe(stdout);
});

test("bashOptions.commands restricts our overrides too", async () => {
  const { shell } = await workbench().shell({ bashOptions: { commands: ["echo", "grep"] } });
  expect(await shell.exec("echo a > f; grep -H a f")).toEqual(ok("f:a\n"));
  for (const name of ["rg", "egrep", "sqlite3"]) expect((await shell.exec(`${name} a f`)).exitCode).toBe(127);
});
