// node test/shell/gnu/record.ts [TOPIC]...
// Fills in what this machine's GNU tools answer to each case that has no answer yet. It needs bash, gawk, jq, sqlite3, bc,
// zip and their like, in /usr/bin or in the folders that S3CFS_TEST_TOOLS lists.
// The cases run for real, in a temporary folder.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { FILES, FOLDER, topics } from "./cases.ts";

function answer(run) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "s3cfs-gnu-")));
  const cwd = join(root, "workspace");
  for (const [name, content] of Object.entries(FILES)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content);
  }
  const bins = process.env.S3CFS_TEST_TOOLS?.split(":").map((folder) => join(folder, "bin")) ?? [];
  const env = { PATH: [...bins, "/usr/bin:/bin"].join(":"), LC_ALL: "C.UTF-8", TZ: "UTC", HOME: root, TMPDIR: root };
  const options = { cwd, env, stdio: ["ignore", "pipe", "pipe"], encoding: "utf8", timeout: 20_000 };
  const { stdout, stderr, status } = spawnSync("bash", ["-c", run], options);
  rmSync(root, { recursive: true, force: true });
  return { stdout: stdout.replaceAll(root, ""), exitCode: status, ...(stderr ? { stderr: true } : {}) };
}

const wanted = process.argv.slice(2);
for (const [topic, cases] of topics().filter(([name]) => wanted.length === 0 || wanted.includes(name))) {
  const lines = cases.map((one) => JSON.stringify("stdout" in one ? one : { ...one, ...answer(one.run) }));
  writeFileSync(new URL(`${topic}.json`, FOLDER), `[\n${lines.join(",\n")}\n]\n`);
}
