import { expect, test } from "vitest";
import { ok, workbench } from "./workbench.ts";

test.each([
  ["ls /", "bin\ndev\nproc\ntmp\nusr\nworkspace\n"],
  ["which ls; /bin/echo a; /usr/bin/env echo b; test -x /usr/bin/grep && echo c", "/usr/bin/ls\na\nb\nc\n"],
  ["mkdir -p /usr/bin /bin /dev; ls | wc -l", "0\n"],
  ["cat /proc/self/comm; ls /proc", "bash\nself\nversion\n"],
  ["echo a > /dev/null; echo b >> /dev/../dev/null; touch /dev/null; cat /dev/null", ""],
  ["echo a > f; cp f /dev/null; cp /dev/null f; wc -c < f; cp <(echo b) f; cat f; rm f", "0\nb\n"],
  ["ln -s /dev/null l; echo a > l; test -e l && cat l; readlink l; rm l", "/dev/null\n"],
  ["echo a | tee >(tr a b) > /dev/null", "b\n"],
  ["timeout 600 cat <(echo a) <(echo b)", "a\nb\n"],
])("%s works and stores nothing", async (command, stdout) => {
  const { fs, shell } = await workbench().shell();
  expect(await shell.exec(command)).toEqual(ok(stdout));
  expect(await fs.readdir("/")).toEqual(["workspace"]);
  expect(await fs.readdir("/workspace")).toEqual([]);
});

test.each([
  "echo x > /usr/bin/tool",
  "mkdir /dev/shm",
  "rm /bin/ls",
  "touch f; mv f /dev/null",
  "ln -s f /proc/l",
  "cat /dev/zero",
])("%s is an error, not a lost write or an empty answer", async (command) => {
  const { fs, shell } = await workbench().shell();
  expect(await shell.exec(command)).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/./) });
  expect(await fs.readdir("/")).toEqual(["workspace"]);
});

test("/tmp, the rest of /usr and names that only look virtual are stored", async () => {
  const { fs, shell } = await workbench().shell();
  const script = "mkdir /tmp/d /usr/local /devices /binary; echo x > /tmp/d/f; ls /usr";
  expect(await shell.exec(script)).toEqual(ok("bin\nlocal\n"));
  expect(await fs.readdir("/")).toEqual(["binary", "devices", "tmp", "usr", "workspace"]);
  expect(await fs.readdir("/usr")).toEqual(["local"]);
  expect(await fs.readFile("/tmp/d/f", "utf8")).toBe("x\n");
});
