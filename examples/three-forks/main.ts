// Three agents try a fix on forks of one git repository, each with a commit, and the one whose tests pass is merged.
//   node examples/three-forks/main.ts [FOLDER]
// It runs this machine's git. Set S3CFS_PROVIDER=bubblewrap to do that in a sandbox.
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type S3CachedFs, S3CachedFsManager } from "s3-bun-cached-fs";
import { WorkspaceShell } from "s3-bun-cached-fs/shell";

const directory = process.argv[2] ?? mkdtempSync(join(tmpdir(), "three-forks-"));
// The simulated shell has no git. Where the variable names a real provider, the shell takes that.
const provider = (process.env.S3CFS_PROVIDER || "just-bash") === "just-bash" ? "local" : undefined;
const manager = new S3CachedFsManager();

/** In place of a model: what each agent types, one command a turn. */
const AGENTS: Record<string, string[]> = {
  ada: ["sed -i.old 's/ - / * /' add.sh", "git commit -qam 'Multiply'"],
  bo: ["sed -i.old 's/ - / + /' add.sh", "git rm -q TODO", "git commit -qam 'Add'"],
  cy: ["echo 'echo 5' > add.sh", "git commit -qam 'Print five'"],
};

async function run(filesystem: S3CachedFs, command: string, turn?: string): Promise<string> {
  const shell = new WorkspaceShell({ filesystem, provider });
  const { exitCode, stdout, stderr } = await shell.exec(command, { tags: turn ? { turn } : undefined });
  await shell.close();
  if (exitCode !== 0) throw new Error(`${command}: ${stderr}`);
  return stdout.trimEnd().replaceAll("\n", ", ");
}

const test = (filesystem: S3CachedFs): Promise<string> => run(filesystem, "bash test.sh && echo pass || echo fail");

const project = await manager.mount({ directory, prefix: "project" });
await project.batch(async (fs) => {
  await fs.mkdir("/workspace");
  await fs.writeFile("/workspace/add.sh", "# Adds two numbers.\nset -e\n\necho $(($1 - $2))\n");
  await fs.writeFile("/workspace/test.sh", '[ "$(bash add.sh 2 3)" = 5 ] && [ "$(bash add.sh 1 1)" = 2 ]\n');
  await fs.writeFile("/workspace/TODO", "mend add.sh\n");
  await fs.writeFile("/workspace/.gitignore", "*.old\n");
});
await run(project, "git init -qb main && git add . && git commit -qm Begin");
await project.snapshot("start");

const attempts = await Promise.all(
  Object.entries(AGENTS).map(async ([name, commands]) => {
    const fork = await manager.mount({ directory, prefix: name, from: { prefix: "project", snapshot: "start" } });
    for (const command of commands) await run(fork, command);
    return { name, fork, verdict: await test(fork) };
  }),
);
for (const { name, verdict } of attempts) console.log(`${name}: tests ${verdict}`);

// Meanwhile the project has moved on, in the same file, and with a commit of its own.
await run(project, "sed -i.old '1s/two/two whole/' add.sh && git commit -qam Explain");
const winner = attempts.find(({ verdict }) => verdict === "pass");
if (!winner) throw new Error("no agent has mended it");
const { applied, changes, conflicts } = await project.merge(winner.fork, { exclude: ["*.old"] });
if (!applied) throw new Error(`conflicts in ${conflicts.join(", ")}`);
const files = changes.map(({ path }) => path).filter((path) => !path.includes("/.git/"));
console.log(`merged ${winner.name}: ${files.join(", ")}`);

// Both sides have committed, so the merged files are uncommitted changes, and the agent's branch is under refs/s3cfs.
await run(
  project,
  `git commit -qam 'Take the fix' && git merge -qs ours -m Merge refs/s3cfs/${winner.name}/heads/main`,
);
console.log(`commits: ${await run(project, "git log --format=%s | sort")}`);

await run(project, "git rm -q test.sh && git commit -qm 'Drop the test'", "regretted");
await run(project, "echo 'Run test.sh.' > README && git add README && git commit -qm Document", "later");
await project.revert({ tags: { turn: "regretted" } });
console.log(`after the undo: ${await run(project, "git fsck && git status --short")}`);
console.log(`tests ${await test(project)}`);
await manager.close();
