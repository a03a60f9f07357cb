import { describe, expect, it } from "vitest";
import { rig, shellOn, text } from "../checkout/rig.ts";
import { output } from "./helpers.ts";

/** What holds of a process's input under every provider, just-bash too. */
export function inputSuite(type: string): void {
  describe("a process's input", () => {
    it("comes through a pipe in the order of the calls, as it was at each call, until its end", async () => {
      const { shell, fs } = await rig(type).open();
      const process = await shell.spawn("cat > file", { stdin: "pipe" });
      const bytes = Uint8Array.of(0, 255, 10);
      const large = "é".repeat(200_000);
      const calls = [process.write(large), process.write(bytes), process.write(""), process.write("😀"), process.end()];
      bytes.fill(1);
      await expect(process.write("late")).rejects.toMatchObject({ code: "EBADF" });
      await Promise.all(calls);
      expect(await process.wait()).toMatchObject({ exitCode: 0 });
      await process.end();
      const expected = Buffer.concat([Buffer.from(large), Buffer.of(0, 255, 10), Buffer.from("😀")]);
      expect(expected.equals(await fs.readFile("/workspace/file"))).toBe(true);

      const killed = await shell.spawn("cat", { stdin: "pipe" });
      for (const call of [
        () => killed.write(1),
        () => killed.write("x", "utf8"),
        () => killed.end("x"),
        () => killed.resize(80, 24),
      ]) {
        await expect(call(), String(call)).rejects.toMatchObject({ code: "EINVAL" });
      }
      await expect(killed.resize(0, 24)).rejects.toThrow(/EINVAL: cols must be/);
      await killed.kill();
      expect(await killed.wait()).toMatchObject({ exitCode: 143 });
      await expect(killed.write("x")).rejects.toMatchObject({ code: "EBADF" });

      const given = await shell.spawn("cat", { stdin: Buffer.from("pipe") });
      await expect(given.write("x")).rejects.toMatchObject({ code: "EINVAL" });
      expect(await output(given, { follow: true })).toEqual({ stdout: "pipe", stderr: "" });
      await shell.exec("cat > word", { stdin: "pipe" });
      expect(await text(fs, "word")).toBe("pipe");
    });
  });
}

/** The shell checks these before any provider sees them. */
export function spawnOptionsSuite(type: string): void {
  it("a terminal or a service is refused with what it cannot have", async () => {
    const site = rig(type);
    const { shell } = await site.open();
    const tty = { cols: 80, rows: 24 };
    for (const [options, said] of [
      [{ stdin: 1 }, "stdin must be"],
      [{ tty: true }, "tty must be"],
      [{ tty: { cols: 80 } }, "tty.rows must be"],
      [{ tty: { cols: 65_536, rows: 1 } }, "tty.cols must be"],
      [{ tty, stdin: "" }, "no given stdin"],
      [{ service: "" }, "service must be"],
      [{ service: "é".repeat(128) }, "service must be"],
      [{ service: "a\nb" }, "service must be"],
      [{ service: "\ud800" }, "service must be"],
      [{ service: "web", env: { A: "" } }, "no env of its own"],
      [{ service: "web", stdin: "x" }, "no given stdin"],
    ]) {
      await expect(shell.spawn("true", options), said).rejects.toThrow(new RegExp(`^EINVAL: .*${said}`));
    }
    await expect(shell.exec("true", { tty })).rejects.toThrow(/EINVAL.*no option 'tty'/);
    const service = { service: "web" };
    await expect(shellOn(await site.stored(), type).shell.spawn("true", service)).rejects.toThrow(/^EROFS/);
    const secretive = await rig(type).open({ history: { commands: false } });
    await expect(secretive.shell.spawn("true", service)).rejects.toThrow(/^EINVAL.*history.commands/);
    expect(await shell.listProcesses()).toEqual([]);
  });
}
