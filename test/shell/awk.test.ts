import { expect, test } from "vitest";
import { MiB } from "../../src/limits.ts";
import { ok, workbench } from "./workbench.ts";

// What awk answers is compared with gawk's in gnu/cases/. These are its limits, and its work in parts.

test.each([
  "BEGIN { while (1); }",
  "function f(n) { return n < 2 ? 1 : f(n - 1) + f(n - 2) } BEGIN { print f(99) }",
  'function c(i, v, j, w) { for (;;); } BEGIN { split("1 2", a); asort(a, b, "c") }',
])("without isolation, a timer can still stop: %s", async (program) => {
  const executionLimits = { maxAwkIterations: Infinity };
  const { shell } = await workbench().shell({ isolation: false, bashOptions: { executionLimits } });
  expect(await shell.exec(`awk '${program}'`, { signal: AbortSignal.timeout(100) })).toMatchObject({ exitCode: 130 });
});

test.each([
  ["function f() { f() } BEGIN { f() }", {}, "call depth limit"],
  ['BEGIN { s = "x"; while (1) s = s s }', { maxStringLength: 5000 }, "string length limit"],
  ["BEGIN { while (1) a[n++] }", { maxArrayElements: 5000 }, "array element limit"],
  ["BEGIN { $9000 = 1 }", { maxArrayElements: 5000 }, "field limit"],
  ['BEGIN { while (1) print "x" | "cat >/dev/null" }', { maxStringLength: 5000 }, "output size limit"],
])("a runaway ends at a limit: %s", async (program, executionLimits, message) => {
  const { shell } = await workbench().shell({ isolation: false, bashOptions: { executionLimits } });
  const result = await shell.exec(`awk '${program}'`);
  expect(result).toMatchObject({ exitCode: 126, stderr: expect.stringContaining(message) });
});

test.each([
  ["\n\n\n", "-v RS="],
  ["---", "-v RS=-+"],
  ["\r\n", "--csv"],
])("a record's end may lie across two parts of the input: %j", async (end, option) => {
  const { fs, shell } = await workbench().shell({ isolation: false });
  const length = MiB - end.length + 1;
  await fs.writeFile("/f", `${"x".repeat(length)}${end}y`);
  expect(await shell.exec(`awk ${option} '{ print length, length(RT) }' /f`)).toEqual(
    ok(`${length} ${end.replace("\r", "").length}\n1 0\n`),
  );
});

test("a file is written while the program runs, and not all at its end", async () => {
  const { shell } = await workbench().shell({ isolation: false });
  const program = `BEGIN { line = sprintf("%1023s", ""); for (i = 0; i < 6144; i++) print line > "f"; while ((getline < "f") > 0) n++; print (n > 0) }`;
  expect(await shell.exec(`awk '${program}'; wc -c < f`)).toEqual(ok(`1\n${6 * MiB}\n`));
});

test("an edit in place that fails leaves the file, and no other", async () => {
  const { shell } = await workbench().shell({ isolation: false });
  const result = await shell.exec("seq 3 > f; gawk -i inplace '{ print 1 / ($1 - 2) }' f; echo $?; cat f; ls -A");
  expect(result.stdout).toBe("2\n1\n2\n3\nf\n");
});

test.each([
  [`echo ab | awk '{ print match($0, /a+?|ab/) }'`, "a lazy repeat within"],
  [`awk 'BEGIN { print PROCINFO["pid"] }'`, "PROCINFO"],
  [`awk 'BEGIN { print 1 |& "cat"; "cat" |& getline }'`, "still written to"],
  [`awk 'BEGIN { print log(-1) }'`, "the sign of a NaN"],
  [String.raw`printf 'a\xff\n' | awk '{ print toupper($0) }'`, "no UTF-8"],
])("where gawk would answer otherwise, stderr says so: %s", async (command, words) => {
  const { shell } = await workbench().shell({ isolation: false });
  expect((await shell.exec(command)).stderr).toMatch(new RegExp(`${words}.* not supported in this simulated shell`));
});
