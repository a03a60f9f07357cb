import { describe, expect, test } from "vitest";
import { ok, workbench } from "./workbench.ts";

describe.each([{}, false])("with isolation %j", (isolation) => {
  test("iconv and sqlite3's .import load their libraries", async () => {
    const { shell } = await workbench().shell({ isolation });
    expect(await shell.exec("echo 日本 | iconv -t cp932 | iconv -f cp932")).toMatchObject(ok("日本\n"));
    const script = `printf 'a,b\\n"1,2",3\\n' > t.csv; sqlite3 t.db '.import --csv t.csv t' 'select a from t'`;
    expect(await shell.exec(script)).toMatchObject(ok("1,2\n"));
  });
});

test("a CSV file with an unclosed quote is refused, and nothing of it is imported", async () => {
  const { shell } = await workbench().shell();
  const result = await shell.exec(`printf 'a,b\\n"x,2\\n3,4\\n' > t.csv; sqlite3 t.db '.import --csv t.csv t'`);
  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("t.csv: Quote Not Closed") });
  expect(await shell.exec("sqlite3 t.db .tables")).toMatchObject(ok());
});

test("iconv refuses to write a set for which the library's table is not glibc's", async () => {
  const { shell } = await workbench().shell();
  expect(await shell.exec("echo ① | iconv -t shift_jis")).toMatchObject({
    stdout: "",
    stderr: expect.stringContaining("converting to shift_jis is not supported"),
    exitCode: 1,
  });
});

test("an error names its path, whatever the path holds", async () => {
  const { shell } = await workbench().shell();
  const { stderr } = await shell.exec(String.raw`date -r $'a\nb'`);
  expect(stderr).toBe("date: /workspace/a\nb: No such file or directory\n");
});
