import { describe, expect, test } from "vitest";
import { ok, workbench } from "./workbench.ts";

const COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n)";

describe.each([{}, false])("with isolation %j", (isolation) => {
  test.each([
    [`sqlite3 :memory: '${COUNTING} select count(*) from n'`, { maxSqliteTimeoutMs: 300 }, "time limit"],
    [`sqlite3 :memory: '${COUNTING} select i from n'`, { maxDatabaseResultBytes: 1000 }, "result limit"],
    ["echo 'while (1) i += 1' | bc", { maxLoopIterations: 1000 }, "step limit"],
    ["echo '9 ^ 9 ^ 9' | bc", {}, "length limit"],
  ])("what would not end is stopped at a limit: %s", async (script, executionLimits, words) => {
    const { shell } = await workbench().shell({ isolation, bashOptions: { executionLimits } });
    expect(await shell.exec(script)).toMatchObject({
      stdout: "",
      stderr: expect.stringContaining(words),
      exitCode: 126,
    });
  });
});

test("sqlite3 leaves a database that it only reads, and refuses to open a second one", async () => {
  const { shell } = await workbench().shell();
  const script = "sqlite3 db 'create table t(x)'; touch -d @86400 db; sqlite3 db 'select * from t'; stat -c %Y db";
  expect(await shell.exec(script)).toEqual(ok("86400\n"));
  expect(await shell.exec(`sqlite3 db "attach 'other' as o; create table o.t(x)"`)).toMatchObject({
    stderr: expect.stringContaining("a second database file is not supported"),
    exitCode: 1,
  });
});
