import { describe, expect, it } from "vitest";
import { rig, text } from "../checkout/rig.ts";
import { handleSuite } from "./handle.ts";
import { write } from "./helpers.ts";
import { inputSuite, spawnOptionsSuite } from "./input.ts";

describe("just-bash", () => {
  handleSuite("just-bash");
  inputSuite("just-bash");
  spawnOptionsSuite("just-bash");

  it("has no terminals and no services, and names the cure", async () => {
    const { shell } = await rig("just-bash").open({ shell: { env: { A: "the shell's" } } });
    for (const options of [{ tty: { cols: 80, rows: 24 } }, { service: "x".repeat(255), stdin: "pipe", env: {} }]) {
      await expect(shell.spawn("true", options)).rejects.toThrow(/^ENOTSUP.*choose the provider/);
    }
  });

  it("never runs a command on a part of its input", async () => {
    const { shell, fs } = await rig("just-bash").open();
    await write(fs, "/workspace/file", "kept");
    const spawn = (options = {}) => shell.spawn("cat > file", { stdin: "pipe", ...options });
    const [flooded, late, closed] = [await spawn(), await spawn({ timeoutMs: 20 }), await spawn()];
    await flooded.write(new Uint8Array(64 << 20));
    const waiting = expect(flooded.wait()).rejects.toThrow(/^EFBIG.*64 MiB/);
    await expect(flooded.write("x")).rejects.toThrow(/^EFBIG.*64 MiB/);
    await flooded.end();
    await waiting;
    expect(await late.wait()).toMatchObject({ exitCode: 124 });
    await closed.write("part");
    await shell.close();
    expect(await closed.wait()).toMatchObject({ exitCode: 130 });
    expect(await text(fs, "file")).toBe("kept");
  });

  it("holds up no close of the workspace while it waits for input", async () => {
    const { shell, manager } = await rig("just-bash").open();
    const process = await shell.spawn("cat > file", { stdin: "pipe" });
    await manager.close();
    const waiting = expect(process.wait()).rejects.toThrow(/^EBADF/);
    await process.end();
    await waiting;
  });
});
