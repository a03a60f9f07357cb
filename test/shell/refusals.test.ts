import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { ok, workbench } from "./workbench.ts";

test("a refusal reaches stderr, once, whatever the script does with its own", async () => {
  const { shell } = await workbench().shell();
  for (const [command, refusal] of [
    ["sort --debug /dev/null", "sort: the option --debug is not supported"],
    ["find . -fstype x", "find: the predicate -fstype is not supported"],
    ["sed --debug p /dev/null", "sed: the option --debug is not supported"],
    ["awk 'BEGIN { print SYMTAB[1] }'", "awk: gawk's SYMTAB"],
    ["cat --nonsense", "cat: the option --nonsense is not supported"],
    ["grep --nonsense x", "grep: unrecognized option"],
    ["yes", "yes: endless output is not supported"],
    ["cat /dev/zero", "cat: endless output is not supported"],
    ["trap 'echo x' DEBUG", "a trap on DEBUG is not supported"],
    ["echo é | sed 's/x*/-/g' > /dev/null", "sed: an empty match inside a character is not supported"],
    ["git status", "just-git"],
    ["node -v", "bashOptions.javascript"],
    ["python3 -V", "--python"],
    ["curl example.test", "bashOptions.network"],
    ["echo a | xargs make", 'a provider such as "bubblewrap"'],
  ]) {
    for (const script of [command, `{ ${command}; } 2>/dev/null || true`, `x=$(bash -c "$C" 2>&1)`]) {
      const { stderr } = await shell.exec(script, { env: { C: command } });
      expect(stderr.split(refusal), script).toHaveLength(2);
    }
  }
});

test("an error that a real program would have too stays hidden, and so does a look for a program", async () => {
  const { shell } = await workbench().shell();
  const script = "{ cat nope; ls nope; sed 's/(/' nope; command -v git; which node; type python3; } 2>/dev/null; :";
  expect(await shell.exec(script)).toEqual(ok());
});

test("yes gives all that is read of it, or fails", async () => {
  const { shell } = await workbench().shell();
  expect(await shell.exec("yes | head -c 50000000 | wc -c")).toEqual(ok("50000000\n"));
  expect(await shell.exec("yes > f")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("head -n") });
  for (const script of ["yes | head -c 1G > /dev/null", "cat /dev/zero | tail -c 1 > /dev/null"])
    expect((await shell.exec(script)).stderr).toContain("at most 256 MiB");
});

test("any bytes survive a group, a loop, a function and a nested shell", async () => {
  const { fs, shell } = await workbench().shell();
  const standIns = Buffer.from("\ufeff\u{10e780}\u{10e7ff}");
  for (const data of [Buffer.concat([standIns, randomBytes(200_000), standIns]), standIns]) {
    await fs.mkdir("/workspace", { recursive: true });
    await fs.writeFile("/workspace/in", data);
    const script = `f() { cat; }; { cat in; } | f | (cat) > a; for x in 1; do sh -c 'cat in' | cat; done > b; cat < in > c`;
    expect(await shell.exec(script)).toEqual(ok());
    for (const name of "abc") expect(data.equals(await fs.readFile(`/workspace/${name}`)), name).toBe(true);
  }
});

test("Python leaves a file over 8 MiB as it is and says so, and appends to a smaller one", async () => {
  const { fs, shell } = await workbench().shell({ bashOptions: { python: true } });
  await shell.exec("head -c 9M /dev/zero > big; echo x > small");
  const append = (name) => shell.exec(`python3 -c "with open('${name}', 'a') as f: f.write('y')" 2>/dev/null`);
  expect(await append("big")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("over 8 MiB") });
  expect((await fs.stat("/workspace/big")).size).toBe(9 << 20);
  expect(await append("small")).toEqual(ok());
  expect(await fs.readFile("/workspace/small", "utf8")).toBe("x\ny");
});

test("without isolation, a jq that never ends meets a limit, and the next one works", async () => {
  const { shell } = await workbench().shell({ isolation: false });
  expect(await shell.exec("jq -n 'until(false; .)'")).toMatchObject({ exitCode: 126, stdout: "" });
  expect(await shell.exec("jq -n 1")).toEqual(ok("1\n"));
});

test("outside UTC, jq refuses the functions for local time, and no other use of their names", async () => {
  const { shell } = await workbench().shell();
  const jq = (filter: string, TZ = "Asia/Tokyo") => shell.exec('jq -nc "$F"', { env: { F: filter, TZ } });
  const names = '{localtime: 1} | .localtime as $localtime | [$localtime, {localtime}, "strflocaltime"] # localtime';
  expect(await jq(names)).toEqual(ok('[1,{"localtime":1},"strflocaltime"]\n'));
  for (const filter of ["0 | localtime", '0 | "at \\(strflocaltime("%H"))"', "try (0 | localtime) catch 1"]) {
    const { stdout, stderr, exitCode } = await jq(filter);
    expect([stdout, exitCode > 0, stderr]).toEqual(["", true, expect.stringContaining("a zone other than UTC")]);
  }
  expect(await jq("localtime(")).toMatchObject({ exitCode: 3 });
  expect(await jq('3600 | localtime[3], strflocaltime("%H:%M")', ":Etc/UTC")).toEqual(ok('1\n"01:00"\n'));
});

describe("describe()", () => {
  const described = async (bashOptions) =>
    new WorkspaceShell({ filesystem: await workbench().mount(), bashOptions }).describe();

  test("says that the shell is simulated, and what it lacks", async () => {
    expect(await described({})).toMatch(/simulated.*lacks git, node, npm, python3, curl.*not supported/);
  });

  test("follows the options", async () => {
    const text = await described({ python: true, customCommands: [{ name: "git", execute: async () => ok() }] });
    expect(text).toMatch(/It has .*python3.*git; .*lacks node, npm, curl/);
  });
});
