import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const NODE_MODULES = join(import.meta.dirname, "..", "node_modules");
const FILES = 20_000;
/** Compilers and runtimes come as one large program each, and would make this a test of large files. */
const LARGEST_FILE_BYTES = 5e6;

function filesIn(folder: string): string[] {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}

/** This project's installed packages in the order of their names, as many as have 20,000 files. */
function choosePackages(): string[] {
  const inScope = (name: string) => readdirSync(join(NODE_MODULES, name)).map((inner) => `${name}/${inner}`);
  const names = readdirSync(NODE_MODULES).flatMap((name) =>
    name[0] === "@" ? inScope(name) : name[0] === "." ? [] : name,
  );
  let total = 0;
  return names.sort().filter((name) => {
    const files = total < FILES ? filesIn(join(NODE_MODULES, name)) : [];
    if (files.length === 0 || total + files.length > FILES * 1.02) return false;
    if (files.some((file) => statSync(file).size > LARGEST_FILE_BYTES)) return false;
    total += files.length;
    return true;
  });
}

/** Fills `folder` with real packages. Each further copy has a line added to every file, so that none can be shared. */
export function copyPackages(folder: string, copies: number): { files: number; bytes: number } {
  const names = choosePackages();
  for (let copy = 0; copy < copies; copy++) {
    for (const name of names) {
      const target = join(folder, `${name.replace("@", "").replace("/", "-")}-${copy}`);
      cpSync(join(NODE_MODULES, name), target, { recursive: true, verbatimSymlinks: true });
      if (copy > 0) for (const file of filesIn(target)) appendFileSync(file, `\n${" ".repeat(copy)}`);
    }
  }
  const files = filesIn(folder);
  return { files: files.length, bytes: files.reduce((total, file) => total + statSync(file).size, 0) };
}

/** Makes `project` one that `npm ci` fills with the packages in `folder`, from tarballs and without a registry. */
export function packProject(folder: string, project: string): void {
  const dependencies: Record<string, string> = {};
  mkdirSync(join(project, "package"), { recursive: true });
  for (const name of readdirSync(folder).filter((each) => each !== ".git")) {
    const tarball = join(project, `${name}.tgz`);
    // Last in the tarball, where it takes the place of the package's own, with its dependencies.
    writeFileSync(join(project, "package", "package.json"), JSON.stringify({ name, version: "1.0.0" }));
    execFileSync("tar", ["-czf", tarball, "-C", folder, name, "-C", project, "package/package.json"]);
    dependencies[name] = `file:${tarball}`;
  }
  rmSync(join(project, "package"), { recursive: true });
  writeFileSync(join(project, "package.json"), JSON.stringify({ name: "bench", dependencies }));
  execFileSync("npm", ["install", "--package-lock-only", "--offline", "--no-audit", "--cache", "cache"], {
    cwd: project,
  });
}
