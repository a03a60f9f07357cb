import { execFileSync } from "node:child_process";
import { devNull } from "node:os";
import { join } from "node:path";
import { provideBubblewrap } from "./bubblewrap.ts";
import { findMinio, MINIO_ENDPOINT_VARIABLE, MINIO_NOTICE, startMinio } from "./minio-server.ts";
import { hasPidNamespace, PID_NAMESPACE_NOTICE } from "./pid-namespace.ts";
import { removeTempDirs, tempDir } from "./temp.ts";

/** Keeps the developer's own AWS account and cache folder out of every test, and of every process that one starts. */
function isolate(): void {
  for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) delete process.env[name];
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  process.env.AWS_CONFIG_FILE = devNull;
  process.env.AWS_SHARED_CREDENTIALS_FILE = devNull;
  process.env.XDG_CACHE_HOME = join(tempDir(), "cache");
  process.env.XDG_DATA_HOME = join(tempDir(), "data");
}

export default async function setup(): Promise<() => Promise<void>> {
  for (const script of ["build-supervisor.js", "build-page.js"])
    execFileSync(process.execPath, [join(import.meta.dirname, "../../scripts", script)], { stdio: "inherit" });
  const program = findMinio();
  if (!program && process.env.S3CFS_REQUIRE_MINIO) throw new Error(MINIO_NOTICE);
  if (!program) console.warn(`\nThe S3 tests are skipped. ${MINIO_NOTICE}\n`);
  if (provideBubblewrap() && !hasPidNamespace) {
    if (process.env.S3CFS_REQUIRE_BUBBLEWRAP) throw new Error(PID_NAMESPACE_NOTICE);
    console.warn(`\n${PID_NAMESPACE_NOTICE}\n`);
  }
  isolate();
  // The tests start hundreds of processes, each of which would strip the types of the same files and compile them.
  process.env.NODE_COMPILE_CACHE ??= tempDir();
  // The scanner would go over every test's objects again and again, for statistics that no test reads.
  const server = program ? await startMinio(program, { _MINIO_SCANNER: "off" }) : undefined;
  process.env[MINIO_ENDPOINT_VARIABLE] = server?.endpoint ?? "";
  return async () => {
    await server?.stop();
    removeTempDirs();
  };
}
