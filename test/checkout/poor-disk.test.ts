import { beforeEach, expect, test, vi } from "vitest";
import { failed, names, PAUSE, rig, text } from "./rig.ts";

// Disks that this machine lacks: one whose clock stands still, one that is full, and one that ignores letter case.
const disk = vi.hoisted(() => ({ hasClock: true, room: Infinity, foldsCase: false }));

vi.mock("node:fs", async (original) => {
  const real = await original();
  const timed = (stats) => (disk.hasClock || !stats?.ctimeNs ? stats : Object.assign(stats, { ctimeNs: 1n }));
  const fold = (path) => (disk.foldsCase && typeof path === "string" ? path.replace(/\/readme$/, "/README") : path);
  return {
    ...real,
    lstatSync: (path, options) => timed(real.lstatSync(fold(path), options)),
    statSync: (path, options) => timed(real.statSync(path, options)),
    fstatSync: (file, options) => timed(real.fstatSync(file, options)),
    openSync: (path, ...rest) => real.openSync(fold(path), ...rest),
    renameSync: (from, to) => real.renameSync(from, fold(to)),
    writeSync(file, bytes, ...rest) {
      if (bytes.length > disk.room)
        throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" });
      return real.writeSync(file, bytes, ...rest);
    },
  };
});

beforeEach(() => void Object.assign(disk, { hasClock: true, room: Infinity, foldsCase: false }));

test("a change within one tick of the clock is not missed, after a command, a file call or a restart", async () => {
  disk.hasClock = false;
  const site = rig("local");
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
  const site = rig("local");
  const session = await site.open();
  const { fs, shell, sh, start } = session;
  await sh("echo small > old");
  const running = await start(`${PAUSE}; touch theirs`);
  disk.room = 50_000;
  for (const name of ["old", "new"]) await fs.writeFile(`/workspace/${name}`, "x".repeat(100_000));
  expect(await shell.exec("echo ran")).toMatchObject({ ...failed("ENOSPC", "checkoutRoot"), stdout: "" });
  expect(await running.resume()).toMatchObject({ exitCode: 0 });
  expect(await shell.exec("echo ran")).toMatchObject({ ...failed("ENOSPC"), stdout: "" });
  disk.room = Infinity;
  expect(await sh("cat old new | wc -c; ls")).toMatch(/200000\nnew\nold\ntheirs\n$/);
  await site.expectAgreement(session);
});

test("two names that the disk takes for one are refused, and neither is lost", async () => {
  disk.foldsCase = true;
  const site = rig("local");
  const { fs, shell, sh } = await site.open();
  await fs.mkdir("/workspace");
  for (const name of ["README", "readme"]) await fs.writeFile(`/workspace/${name}`, name);
  await expect(shell.exec("true")).rejects.toMatchObject({ code: "ENOTSUP", path: "/workspace/readme" });
  expect(await names(fs)).toEqual(["README", "readme"]);
  await fs.rename("/workspace/readme", "/workspace/other");
  expect(await sh("cat README other")).toBe("READMEreadme");
});
