import { expect, test } from "vitest";
import { AcceleratedFlueSandboxApi } from "../../flue/index.ts";
import { workspaceSandbox } from "../../src/adapters/ai/index.ts";
import { S3CachedFilesystem } from "../../src/adapters/mastra/index.ts";
import { AcceleratedJustBashFs } from "../../src/shell/just-bash.ts";
import { failure, folder, mount } from "../workspace/helpers.ts";

const dryRun = { dryRun: true };
const path = "/workspace/f";

test("the adapters' file calls refuse an unknown option, before anything happens", async () => {
  const filesystem = await mount(folder());
  await filesystem.mkdir("/workspace");
  await filesystem.writeFile(path, "kept");
  const { revision } = filesystem;
  const flue = new AcceleratedFlueSandboxApi({ filesystem });
  const mastra = new S3CachedFilesystem({ filesystem });
  const ai = workspaceSandbox({ filesystem });
  const bash = new AcceleratedJustBashFs(filesystem);
  for (const call of [
    () => new AcceleratedFlueSandboxApi({ filesystem }, dryRun),
    () => flue.writeFile(path, "", dryRun),
    () => flue.rm(path, dryRun),
    () => flue.mkdir("d", dryRun),
    () => flue.exec("rm f", {}, dryRun),
    () => new S3CachedFilesystem({ filesystem }, dryRun),
    () => mastra.writeFile(path, "", dryRun),
    () => mastra.appendFile(path, "x", dryRun),
    () => mastra.deleteFile(path, dryRun),
    () => mastra.rmdir("/workspace", { recursive: true, ...dryRun }),
    () => mastra.moveFile(path, "g", dryRun),
    () => mastra.copyFile(path, "g", {}, dryRun),
    () => mastra.readdir(".", dryRun),
    () => ai.writeTextFile({ path, content: "", ...dryRun }),
    () => ai.writeBinaryFile({ path, content: Buffer.of() }, dryRun),
    () => ai.deleteFile({ path, ...dryRun }),
    () => new AcceleratedJustBashFs(filesystem, {}, dryRun),
    () => bash.rm(path, dryRun),
    () => bash.writeFile(path, "", dryRun),
    () => bash.cp(path, "/g", dryRun),
    () => bash.mv(path, "/g", dryRun),
  ]) {
    await expect((async () => call())(), String(call)).rejects.toMatchObject(failure("EINVAL", "dryRun"));
  }
  expect(filesystem.revision).toBe(revision);
});
