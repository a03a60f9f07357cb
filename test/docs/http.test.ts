import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { commit, mount, startUi } from "../http/rig.ts";
import { tempDir } from "../support/temp.ts";
import { examples } from "./examples.ts";
import { MOUNT, runProgram } from "./program.ts";

test.for(examples("embeddedPage"))("the page is served to those who are signed in", async ({ blocks: [example] }) => {
  const program = `${MOUNT}
    const signedIn = async (request) => request.headers.get("Cookie") && { mayUndo: false };
    const workspaceOf = async () => filesystem;
    ${example}
    for (const [path, Cookie] of [["/history", "ann"], ["/history/api/", "ann"], ["/history/api/", ""]]) {
      const response = await app.request(path, { headers: { Cookie } });
      console.log(response.status + " " + response.headers.get("Content-Type").split(";")[0]);
    }`;
  expect(await runProgram(program)).toBe("200 text/html\n200 application/json\n403 application/json\n");
});

test.for(examples("pythonClient"))("the Python client reads a commit and undoes it", async ({ blocks: [example] }) => {
  const directory = tempDir();
  const fs = await mount({ directory });
  await commit(fs, { "notes.md": "hello world\n" });
  await fs.close();
  const { url } = await startUi(["-w", directory]);
  const { stdout } = await promisify(execFile)("python3", ["-c", example, url], { env: { PATH: process.env.PATH } });
  expect(stdout).toBe("added /workspace/notes.md b'hello'\nTrue\n");
  expect(await (await mount({ directory })).exists("/workspace/notes.md")).toBe(false);
});
