import { readFileSync, statSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { failed, names, PAUSE, rig, sleeper, text } from "../rig.ts";

/** Rule 5: three ways, and the workspace wins. */
export function threeWays(type: string): void {
  test("a running program sees file calls promptly, and they see its writes only once those are committed", async () => {
    const site = rig(type);
    const { fs, start } = await site.open();
    const running = await start(
      "echo mine > mine; echo '<paused>' >&2; until [ -e theirs ]; do sleep 0.01; done; cat theirs",
    );
    expect(await fs.exists("/workspace/mine")).toBe(false);
    await fs.mkdir("/workspace");
    await fs.writeFile("/workspace/theirs", "hello");
    expect(await running.ended).toEqual({ stdout: "hello", stderr: "", exitCode: 0 });
    expect(await names(fs)).toEqual(["mine", "theirs"]);
  });

  test("an append reaches a program that has the file open", async () => {
    const site = rig(type);
    const session = await site.open();
    await session.sh("echo one > log");
    const running = await session.start(
      "exec 3< log; read -u 3; echo '<paused>' >&2; until read -u 3 line; do sleep 0.01; done; echo $line",
    );
    await session.fs.appendFile("/workspace/log", "two\n");
    expect(await running.ended).toEqual({ stdout: "two\n", stderr: "", exitCode: 0 });
    await site.expectAgreement(session);
  });

  const clashes = [
    ["echo program > a", (fs) => fs.writeFile("/workspace/a", "call"), "a"],
    ["rm a", (fs) => fs.writeFile("/workspace/a", "call"), "a"],
    ["echo program >> a", (fs) => fs.appendFile("/workspace/a", "call"), "a"],
    ["chmod 600 a", (fs) => fs.appendFile("/workspace/a", "call"), "a"],
    ["echo program > a", (fs) => fs.rm("/workspace/a"), "a"],
    ["echo program > a", (fs) => fs.chmod("/workspace/a", 0o700), "a"],
    ["rm -f new; mkdir new; touch new/x", (fs) => fs.writeFile("/workspace/new", "call"), "new"],
    ["rm -r d; ln -s . d", (fs) => fs.writeFile("/workspace/d/new", "call"), "d"],
    ["mkdir -p d; touch d/new", (fs) => fs.rm("/workspace/d", { recursive: true }), "d"],
    ["chmod 700 d", (fs) => fs.chmod("/workspace/d", 0o750), "d"],
  ];
  for (const order of ["before", "after"]) {
    test.for(clashes)(
      `\`%s\` ${order} a file call on the same path gets 74, and the rest is saved`,
      async ([script, call, path]) => {
        const site = rig(type);
        const session = await site.open();
        const { fs, sh, start } = session;
        await sh("echo base > a; mkdir d");
        const running = await start(
          `${order === "before" ? `${script}; ${PAUSE}` : `${PAUSE}; ${script}`}; touch rest`,
        );
        await call(fs);
        const expected = await describePath(fs, path);
        await delivered(site, fs);
        expect(await running.resume()).toMatchObject(failed(`'/workspace/${path}`));
        expect(await describePath(fs, path)).toEqual(expected);
        expect(await names(fs)).toContain("rest");
        await site.expectAgreement(session);
      },
    );

    test(`rm -r d ${order} a write of d/new takes the rest of d, and not that`, async () => {
      const site = rig(type);
      const session = await site.open();
      const { fs, sh, start } = session;
      await sh("mkdir -p d/e; touch d/old d/e/old");
      const running = await start(order === "before" ? `rm -r d; ${PAUSE}` : `${PAUSE}; rm -r d`);
      await fs.writeFile("/workspace/d/new", "acknowledged");
      await delivered(site, fs);
      expect(await running.resume()).toMatchObject(failed("'/workspace/d/new'"));
      expect(await names(fs, "d")).toEqual(["new"]);
      await site.expectAgreement(session);
    });
  }

  test("a file call during the upload wins too", async () => {
    const site = rig(type);
    const session = await site.open();
    const { fs, shell, sh } = session;
    await sh("echo base > a; mkdir d; touch d/old");
    let calls: Promise<unknown> | undefined;
    site.faults.put = (key) => {
      if (!key.includes("/data/")) return;
      calls ??= Promise.all(["a", "d/new"].map((path) => fs.writeFile(`/workspace/${path}`, "call")));
      return calls;
    };
    const result = await shell.exec("echo program > a; rm -r d; head -c 9000000 /dev/urandom > big");
    expect(result).toMatchObject(failed("'/workspace/a'", "'/workspace/d/new'"));
    expect([await text(fs, "a"), await names(fs, "d"), await names(fs)]).toEqual(["call", ["new"], ["a", "big", "d"]]);
    await site.expectAgreement(session);
  });

  test("there is no conflict where both did the same, or changed different files of one folder", async () => {
    const site = rig(type);
    const session = await site.open();
    const { fs, sh, start } = session;
    await sh("touch gone; mkdir d");
    const running = await start(`rm gone; mkdir both; printf same > same; touch d/program both/program; ${PAUSE}`);
    await fs.rm("/workspace/gone");
    await fs.mkdir("/workspace/both");
    await fs.writeFile("/workspace/same", "same");
    for (const folder of ["d", "both"]) await fs.writeFile(`/workspace/${folder}/call`, "");
    expect(await running.resume()).toEqual({ stdout: "", stderr: "", exitCode: 0 });
    for (const folder of ["d", "both"]) expect(await names(fs, folder)).toEqual(["call", "program"]);
    await site.expectAgreement(session);
  });

  test("a command that begins after a file call may change that file, beside one that began before", async () => {
    const site = rig(type);
    const { fs, sh, start } = await site.open();
    await sh("touch a");
    const running = await start(PAUSE);
    await fs.writeFile("/workspace/a", "call\n");
    await sh("echo program >> a");
    expect(await running.resume()).toMatchObject({ exitCode: 0 });
    expect(await text(fs, "a")).toBe("call\nprogram\n");
  });

  test("a background process's lost write is told to the next command", async () => {
    const site = rig(type);
    const { fs, shell, sh } = await site.open();
    await sh(`touch a; (until [ -e go ]; do sleep 0.01; done; echo background > a; exec ${sleeper()}) &`);
    await fs.writeFile("/workspace/go", "");
    await vi.waitFor(() => expect(readFileSync(site.onDisk("/workspace/a"), "utf8")).not.toBe(""), 60_000);
    await fs.writeFile("/workspace/a", "call");
    expect(await shell.exec("cat a")).toMatchObject({ ...failed("'/workspace/a'"), stdout: "call" });
    await sh("true");
  });
}

async function describePath(fs, path: string) {
  const stat = await fs.lstat(`/workspace/${path}`).catch(() => undefined);
  const inside = stat?.type === "file" ? await text(fs, path) : stat && (await names(fs, path));
  return [stat?.type, stat?.mode, inside];
}

/** Resolves when the file calls so far have reached the checkout. */
async function delivered(site, fs) {
  await fs.writeFile("/workspace/zz-delivered", "");
  await vi.waitFor(() => statSync(site.onDisk("/workspace/zz-delivered")), { timeout: 60_000, interval: 5 });
}
