import { describe, expect, test } from "vitest";
import { ByteRegex } from "../../src/simulated/commands/posix-regex.ts";
import { ok, workbench } from "./workbench.ts";

// What sed answers is compared with GNU's in gnu/cases/. These are its limits, and how it fails.

describe("a pattern", () => {
  const line = `${"a".repeat(50_000)}c`;

  test.each(["(a*)*[bd]", "(a|aa)+$^", "(.*)(.*)(.*)[xy]"])("with nested repeats is answered: %s", (source) => {
    expect(new ByteRegex(source, { syntax: "extended" }).exec(line)).toBeUndefined();
  });

  test("keeps its groups when the search is costly", () => {
    const found = new ByteRegex("((a|aa)+)b|(a+)(c)", { syntax: "extended" }).exec(line);
    expect(Array.from(found)).toEqual([0, 50_001, -1, -1, -1, -1, 0, 50_000, 50_000, 50_001]);
  });

  test("whose back-references run away is refused", () => {
    expect(() => new ByteRegex("(a*)*\\1[bd]", { syntax: "extended" }).test(line)).toThrow("not supported");
  });
});

test("maxSedIterations counts the jumps between two lines", async () => {
  const { shell } = await workbench().shell({ bashOptions: { executionLimits: { maxSedIterations: 100 } } });
  expect(await shell.exec("seq 1000 | sed ':a;N;$!ba;s/.*\\n//'")).toEqual(ok("1000\n"));
  for (const script of [":a;ba", "G;D"])
    expect(await shell.exec(`echo | sed '${script}'`)).toMatchObject({
      exitCode: 126,
      stderr: expect.stringContaining("maximum iterations"),
    });
});

test.each([{}, false])("sed -i that is stopped leaves the file as it was, with isolation %j", async (isolation) => {
  const bashOptions = { executionLimits: { maxSedIterations: Infinity } };
  const { shell } = await workbench().shell({ bashOptions, isolation });
  await shell.exec("seq 3 > f");
  expect((await shell.exec("sed -i.bak '1d;:a;3ba' f", { timeoutMs: 100 })).exitCode).toBe(124);
  expect(await shell.exec("ls; cat f")).toEqual(ok("f\n1\n2\n3\n"));
});

test("a slow substitution in one long line can be stopped without isolation", async () => {
  const { shell } = await workbench().shell({ isolation: false });
  const stdin = "a".repeat(500_000);
  expect((await shell.exec("sed -E 's/a|a.*b/x/g'", { stdin, timeoutMs: 100 })).exitCode).toBe(124);
});

test("sed -i that outgrows a limit leaves the file as it was", async () => {
  const { shell } = await workbench().shell({ bashOptions: { executionLimits: { maxStringLength: 10_000 } } });
  for (const script of [":a;s/.*/&&/;ta", "H;g"])
    expect((await shell.exec(`seq 200 > f; sed -i '${script}' f; echo $?; wc -l < f`)).stdout).toBe("126\n200\n");
});

test("sed -i needs to read the file and to write its folder", async () => {
  const { shell } = await workbench().shell();
  await shell.exec("mkdir d; echo a > d/f; echo a > g; chmod 555 d; chmod 200 g");
  const { stdout } = await shell.exec("sed -i d d/f; echo $?; sed -i d g; echo $?; chmod 600 g; cat d/f g");
  expect(stdout).toBe("4\n2\na\na\n");
});
