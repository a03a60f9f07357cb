import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { SpawnedFiles } from "../../src/machines/sandbox/spawned-files.ts";
import { SpawnedRecord } from "../../src/supervisor/processes/spawned-record.ts";
import { logOf } from "../sandbox/jobs.ts";
import { tempDir } from "../support/temp.ts";

const DROPPED = "[Earlier output was dropped]\n";
const GOOD = { "exit.json": '{"exitCode":0}', "log-0": '[1,"secret"]\n' };

function site() {
  const [state, outside] = [tempDir(), tempDir()];
  const folder = join(state, "processes/id");
  for (const place of [folder, join(outside, "id")]) mkdirSync(place, { recursive: true });
  for (const [name, text] of Object.entries(GOOD)) writeFileSync(join(outside, "id", name), text);
  return { state, outside, folder, files: new SpawnedFiles(state, "id") };
}

function relink(path: string, target: string): void {
  rmSync(path, { recursive: true });
  symlinkSync(target, path);
}

describe("the files of a spawned process, which guests can change", () => {
  const each = (make: (name: string) => unknown) => Object.keys(GOOD).map(make);
  it.each<[string, (here: ReturnType<typeof site>) => unknown]>([
    ["are missing", ({ state }) => rmSync(state, { recursive: true })],
    ["are links", ({ folder, outside }) => each((name) => symlinkSync(join(outside, "id", name), join(folder, name)))],
    ["are FIFOs", ({ folder }) => each((name) => execFileSync("mkfifo", [join(folder, name)]))],
    ["are folders", ({ folder }) => each((name) => mkdirSync(join(folder, name)))],
    ["are in a linked folder", ({ folder, outside }) => relink(folder, join(outside, "id"))],
    ["are under a linked folder", ({ state, outside }) => relink(join(state, "processes"), outside)],
  ])("count as empty if they %s, and their removal stays inside", async (_, damage) => {
    const here = site();
    damage(here);
    const { files } = here;
    expect([files.exit(), await files.length(), await files.read(0)]).toEqual([undefined, 0, []]);
    await files.remove();
    expect(readdirSync(join(here.outside, "id")).sort()).toEqual(Object.keys(GOOD));
  });

  it("give no exit that is malformed or huge", () => {
    const { folder, files } = site();
    const padded = GOOD["exit.json"].padEnd(5000);
    for (const text of ["", "null", '{"exitCode":"0"}', '{"exitCode":-1}', '{"exitCode":1,"signal":"\\n"}', padded]) {
      writeFileSync(join(folder, "exit.json"), text);
      expect(files.exit()).toBeUndefined();
    }
    writeFileSync(join(folder, "exit.json"), '{"exitCode":1,"state":"running"}');
    expect(files.exit()).toEqual({ exitCode: 1 });
  });

  it("give the sound lines of a damaged or huge log, and come to an end", async () => {
    const { folder, files } = site();
    writeFileSync(join(folder, "log-0"), `[1,"a"]\n${"\n".repeat(1000)}[1,{}]\n[1,"b"]\n`);
    truncateSync(join(folder, "log-0"), 2 ** 36);
    writeFileSync(join(folder, `log-${2 ** 36}`), '[1,"c"]\n');
    expect(await logOf(files)).toEqual({ stdout: "abc", stderr: DROPPED.repeat(3) });
    expect(await files.read(3)).toBeUndefined();
  });

  it("are written over a FIFO or a link, and into a folder that was removed", async () => {
    const { state, folder, outside, files } = site();
    const record = new SpawnedRecord(state, "id");
    execFileSync("mkfifo", [join(folder, "log-0")]);
    relink(join(folder, "exit.draft"), join(outside, "made"));
    record.finish({ exitCode: 3 }, "words");
    expect([files.exit(), await logOf(files)]).toEqual([{ exitCode: 3 }, { stdout: "", stderr: "words" }]);
    expect(existsSync(join(outside, "made"))).toBe(false);
    await files.remove();
    record.finish({ exitCode: 4 }, "");
    expect(files.exit()).toEqual({ exitCode: 4 });
  });
});
