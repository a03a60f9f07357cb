// Three agents try a fix on forks of one project, and the one whose tests pass is merged.
//   node examples/three-forks/main.ts [FOLDER]
// The tests are a shell script, so any provider will do: set S3CFS_PROVIDER for a real one.
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type S3CachedFs, S3CachedFsManager } from "s3-bun-cached-fs";
import { WorkspaceShell } from "s3-bun-cached-fs/shell";

const directory = process.argv[2] ?? mkdtempSync(join(tmpdir(), "three-forks-"));
const manager = new S3CachedFsManager();

/** In place of a model: what each agent types, one command a turn. */
const AGENTS: Record<string, string[]> = {
  ada: ["sed -i 's/ - / * /' add.sh"],
  bo: ["sed -i 's/ - / + /' add.sh", "rm TODO"],
  cy: ["echo 'echo 5' > add.sh"],
};

async function run(filesystem: S3CachedFs, command: string, turn?: string): Promise<boolean> {
  const shell = new WorkspaceShell({ filesystem });
  const { exitCode, stderr } = await shell.exec(command, { tags: turn ? { turn } : undefined });
  await shell.close();
  if (exitCode === 74) throw new Error(stderr);
  return exitCode === 0;
}

const project = await manager.mount({ directory, prefix: "project" });
await project.batch(async (fs) => {
  await fs.mkdir("/workspace");
  await fs.writeFile("/workspace/add.sh", "# Adds two numbers.\nset -e\n\necho $(($1 - $2))\n");
  await fs.writeFile("/workspace/test.sh", '[ "$(bash add.sh 2 3)" = 5 ] && [ "$(bash add.sh 1 1)" = 2 ]\n');
  await fs.writeFile("/workspace/TODO", "mend add.sh\n");
});
await project.snapshot("start");

const attempts = await Promise.all(
  Object.entries(AGENTS).map(async ([name, commands]) => {
    const fork = await manager.mount({ directory, prefix: name, from: { prefix: "project", snapshot: "start" } });
    for (const command of commands) await run(fork, command);
    return { name, fork, passes: await run(fork, "bash test.sh") };
  }),
);
for (const { name, passes } of attempts) console.log(`${name}: tests ${passes ? "pass" : "fail"}`);

// Meanwhile the project has moved on, in the same file.
await run(project, "sed -i '1s/two/two whole/' add.sh");
const winner = attempts.find(({ passes }) => passes);
if (!winner) throw new Error("no agent has mended it");
const { applied, changes, conflicts } = await project.merge(winner.fork);
if (!applied) throw new Error(`conflicts in ${conflicts.join(", ")}`);
console.log(`merged ${winner.name}: ${changes.map(({ path }) => path).join(", ")}`);

await run(project, "rm test.sh", "regretted");
await run(project, "echo 'Run test.sh.' > README", "later");
await project.revert({ tags: { turn: "regretted" } });
console.log(`after the undo: ${(await project.readdir("/workspace")).join(", ")}`);
console.log(`tests ${(await run(project, "bash test.sh")) ? "pass" : "fail"}`);
await manager.close();
