// Real bash and GNU's tools under bubblewrap: in /workspace, as a user who is not root, without a network.
import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { installFromDebian } from "../../support/debian.ts";
import { findProgram } from "../../support/minio-server.ts";

/** By path below /workspace: the type, the mode, and the bytes or the link's target. */
export type Tree = Record<string, string>;

export interface Outcome {
  stdout: Buffer;
  stderr: string;
  exitCode: number;
  tree: Tree;
}

/** The exit code of a script that ran out of time. */
export const KILLED = 137;

const PACKAGES = {
  bc: "bc",
  column: "bsdextrautils",
  envsubst: "gettext-base",
  file: "file",
  jq: "jq",
  patch: "patch",
  sqlite3: "sqlite3",
  unzip: "unzip",
  xxd: "xxd",
  zip: "zip",
};

export const entry = {
  link: (target: string) => `link to ${target}`,
  folder: (mode: number) => `folder ${(mode & 0o7777).toString(8)}`,
  file: (mode: number, bytes: Uint8Array) =>
    `file ${(mode & 0o7777).toString(8)} ${Buffer.from(bytes).toString("latin1")}`,
};

/** Opens up each entry once its mode is noted, so that any user can read and remove the tree. */
function treeOf(root: string, folder = "", tree: Tree = {}): Tree {
  for (const name of fs.readdirSync(join(root, folder))) {
    const [key, path] = [join(folder, name), join(root, folder, name)];
    const status = fs.lstatSync(path, { throwIfNoEntry: false });
    if (status?.isSymbolicLink()) tree[key] = entry.link(fs.readlinkSync(path));
    else if (status?.isDirectory()) {
      if (~status.mode & 0o700) fs.chmodSync(path, 0o700);
      tree[key] = entry.folder(status.mode);
      treeOf(root, key, tree);
    } else if (status?.isFile()) {
      if (~status.mode & 0o400) fs.chmodSync(path, status.mode | 0o400);
      tree[key] = entry.file(status.mode, fs.readFileSync(path));
      // Another name of it has yet to be noted.
      fs.chmodSync(path, status.mode);
    } else tree[key] = "special";
  }
  return tree;
}

function required(program: string, condaPackage: string): string {
  const found = findProgram(program, condaPackage);
  if (!found) throw new Error(`${program} is neither on PATH nor to be had from conda-forge`);
  return fs.realpathSync(found);
}

let tools: { bwrap: string; mounts: string[] } | undefined;

function findTools() {
  installFromDebian(PACKAGES);
  const [gawk, rg] = [required("gawk", "gawk"), required("rg", "ripgrep")];
  const system = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/magic"];
  // A program from conda-forge finds its libraries beside its own folder.
  const prefixes = [gawk, rg].map((program) => dirname(dirname(program))).filter((prefix) => prefix !== "/");
  const links = Object.entries({ awk: gawk, gawk, rg });
  const mounts = [
    ...[...system, ...prefixes].flatMap((path) => ["--ro-bind-try", path, path.replace(/^\/tmp\//, "/opt/")]),
    ...links.flatMap(([name, path]) => ["--symlink", path.replace(/^\/tmp\//, "/opt/"), `/tools/${name}`]),
    ...["--ro-bind", join(import.meta.dirname, "run-each.sh"), "/run-each.sh"],
  ];
  return { bwrap: required("bwrap", "bubblewrap"), mounts };
}

function prepare(run: string, script: string, files: Record<string, string>): void {
  fs.mkdirSync(join(run, "tmp"), { recursive: true });
  fs.mkdirSync(join(run, "workspace"));
  fs.writeFileSync(join(run, "script"), script);
  for (const [name, content] of Object.entries(files)) {
    if (name.includes("/")) fs.mkdirSync(dirname(join(run, "workspace", name)), { recursive: true });
    fs.writeFileSync(join(run, "workspace", name), content);
  }
}

/** Runs the scripts one after another in one sandbox, each in a /workspace that holds `files` and nothing else. */
export async function runInRealBash(
  scripts: string[],
  files: Record<string, string>,
  seconds = 20,
): Promise<Outcome[]> {
  if (scripts.length === 0) return [];
  tools ??= findTools();
  const root = fs.mkdtempSync(join(tmpdir(), "s3cfs-gnu-"));
  const runs = scripts.map((_, index) => join(root, "runs", String(index)));
  const env = { PATH: "/tools:/usr/bin:/bin", LC_ALL: "C.UTF-8", TZ: "UTC", HOME: "/tmp" };
  try {
    for (const [index, run] of runs.entries()) prepare(run, scripts[index], files);
    const user = ["--unshare-all", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"];
    const mounts = ["--bind", root, "/", ...tools.mounts, "--dev", "/dev", "--proc", "/proc"];
    const command = ["--die-with-parent", "--new-session", "--chdir", "/", "bash", "/run-each.sh", String(seconds)];
    await promisify(execFile)(tools.bwrap, [...user, ...mounts, ...command], { env });
    return runs.map((run) => ({
      stdout: fs.readFileSync(join(run, "stdout")),
      stderr: fs.readFileSync(join(run, "stderr"), "utf8"),
      exitCode: Number(fs.readFileSync(join(run, "status"), "utf8")),
      tree: treeOf(join(run, "workspace")),
    }));
  } finally {
    fs.rmSync(root, { recursive: true, force: true });
  }
}
