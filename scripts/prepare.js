// Builds dist/. Plain JavaScript, because it runs under whatever Node or Bun is installing the package.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";

const TSDOWN = "node_modules/tsdown/dist/run.mjs";
const BUILD_TOOLS = /^(tsdown|typescript|@types\/.*|just-bash|@flue\/runtime|preact|lucide-preact|lowlight|anser)$/;

// What a script prints must stay off stdout, where `npm pack` puts the tarball's name.
const run = (program, args, cwd) => execFileSync(program, args, { cwd, stdio: ["ignore", 2, 2] });

if (existsSync(TSDOWN)) build(process.execPath);
else if (process.env.npm_config_user_agent?.startsWith("bun/")) buildAside(process.env.npm_execpath);
else throw new Error("The build needs the devDependencies: run 'npm install --include=dev'.");

function build(runtime, cwd) {
  for (const script of ["scripts/build-supervisor.js", "scripts/build-page.js", TSDOWN]) run(runtime, [script], cwd);
}

/** Unlike npm, Bun prepares a git dependency without its devDependencies, so we fetch the few that the build needs. */
function buildAside(bun) {
  const folder = mkdtempSync(join(tmpdir(), "s3cfs-build-"));
  try {
    cpSync(".", folder, { recursive: true, filter: (path) => !["node_modules", ".git"].includes(basename(path)) });
    const manifest = JSON.parse(readFileSync("package.json", "utf8"));
    const tools = Object.entries(manifest.devDependencies).filter(([name]) => BUILD_TOOLS.test(name));
    writeFileSync(
      join(folder, "package.json"),
      JSON.stringify({ ...manifest, devDependencies: Object.fromEntries(tools) }),
    );
    run(bun, ["install", "--ignore-scripts"], folder);
    build(bun, folder);
    cpSync(join(folder, "dist"), "dist", { recursive: true });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
