import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { local } from "../../src/machines/providers/local.ts";
import { registerSandboxProvider } from "../../src/shell/index.ts";
import { PROCESS_NAME } from "../../src/supervisor/protocol/launch.ts";
import { failed, names, PAUSE, rig, text } from "./rig.ts";

const FAULTS = join(import.meta.dirname, "poor-disk.cjs");
let settings: string;

// As `local`, with a supervisor that loads the faults first.
registerSandboxProvider("poor-disk", {
  ...local,
  async plan(spec) {
    const plan = await local.plan(spec);
    const program = join(spec.shared, `${PROCESS_NAME}-1`);
    const load = `"use strict"; require(${JSON.stringify(FAULTS)})(${JSON.stringify(settings)});`;
    const prepare = async () => {
      await plan.prepare();
      writeFileSync(program, load + readFileSync(program, "utf8"));
    };
    return { ...plan, prepare };
  },
});

function setDisk(faults) {
  writeFileSync(`${settings}.new`, JSON.stringify(faults));
  renameSync(`${settings}.new`, settings);
}

function poorRig(faults = {}) {
  const site = rig("poor-disk");
  settings = join(site.top, "disk.json");
  setDisk(faults);
  return site;
}

test("a change within one tick of the clock is not missed, after a command, a file call or a restart", async () => {
  const site = poorRig({ lacksClock: true });
  const { fs, sh, manager } = await site.open();
  const write = (word) => `echo ${word} > a; touch -d @1 a`;
  await sh(write("one"));
  await sh(write("two"));
  expect(await text(fs, "a")).toBe("two\n");
  await fs.writeFile("/workspace/a", "old\n");
  await fs.utimes("/workspace/a", new Date(-1000), new Date(-1000));
  await sh("echo new > a; touch -d @-1 a");
  expect(await text(fs, "a")).toBe("new\n");
  await manager.close();
  const second = await site.open();
  await second.sh("echo end > a; touch -d @-1 a");
  expect(await text(second.fs, "a")).toBe("end\n");
});

test("a checkout that a full disk cuts short runs no command, and changes no file", async () => {
  const site = poorRig();
  const session = await site.open();
  const { fs, shell, sh, start } = session;
  await sh("echo small > old");
  const running = await start(`${PAUSE}; touch theirs`);
  setDisk({ room: 50_000 });
  for (const name of ["old", "new"]) await fs.writeFile(`/workspace/${name}`, "x".repeat(100_000));
  expect(await shell.exec("echo ran")).toMatchObject({ ...failed("ENOSPC", "checkoutRoot"), stdout: "" });
  expect(await running.resume()).toMatchObject({ exitCode: 0 });
  expect(await shell.exec("echo ran")).toMatchObject({ ...failed("ENOSPC"), stdout: "" });
  setDisk({});
  expect(await sh("cat old new | wc -c; ls")).toMatch(/200000\nnew\nold\ntheirs\n$/);
  await site.expectAgreement(session);
});

test("two names that the disk takes for one are refused, and neither is lost", async () => {
  const site = poorRig({ foldsCase: true });
  const { fs, shell, sh } = await site.open();
  await fs.mkdir("/workspace");
  for (const name of ["README", "readme"]) await fs.writeFile(`/workspace/${name}`, name);
  await expect(shell.exec("true")).rejects.toMatchObject({ code: "ENOTSUP", path: "/workspace/readme" });
  expect(await names(fs)).toEqual(["README", "readme"]);
  await fs.rename("/workspace/readme", "/workspace/other");
  expect(await sh("cat README other")).toBe("READMEreadme");
});
