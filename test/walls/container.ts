import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { afterAll, describe, expect, it } from "vitest";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import { text } from "../checkout/rig.ts";
import { canary } from "../processes/canary.ts";
import { site } from "../processes/helpers.ts";
import { sandboxContract } from "../sandbox/contract.ts";
import { expectNothingLeft, newSetup, open, until } from "../sandbox/rig.ts";
import { BARE_IMAGE, BASH_IMAGE, IMAGE, type installPodman } from "../support/podman.ts";
import { tempDir } from "../support/temp.ts";
import { MIB, resolveToLoopback, serve, takeUp } from "./rig.ts";

type Podman = ReturnType<typeof installPodman>;

/** What `container` must do under any engine and runtime. `provider` reaches that Podman in some way. */
export function containerSuites({ podman, containers, ...direct }: Podman, provider = direct.provider): void {
  const isGvisor = direct.provider.runtime.endsWith("runsc");
  const { type, ...options } = provider;
  const fresh = (more = {}) => open(newSetup({ ...provider, ...more }));
  afterAll(() => {
    const left = containers();
    podman("rm", "--all", "--force", "--time=0");
    expect(left).toEqual([]);
  });

  sandboxContract(provider, { sharesKernel: !isGvisor, terminal: false });
  canary(provider, async () => containers());

  describe("what a guest sees", () => {
    it("is its runtime's kernel, a read-only image, exposed folders, and no link of the checkout's", async () => {
      const [tools, outside] = [tempDir(), tempDir()];
      mkdirSync(join(tools, "bin"));
      writeFileSync(join(tools, "bin/tool"), "#!/bin/sh\necho tool", { mode: 0o755 });
      writeFileSync(join(outside, "secret"), "secret\n");
      const setup = newSetup({ ...provider, expose: [tools] });
      symlinkSync(outside, join(setup.root, "link"));
      // Podman's version of Docker's API takes a mount apart again at its commas.
      writeFileSync(join(setup.root, provider.engine === "podman" ? 'a,"b' : "a b"), "top\n");
      const { run } = await open(setup);
      const { stdout, stderr } = await run(
        `dmesg 2>/dev/null | grep -c 'Starting gVisor'; tool; cat /a?*b /link/secret; touch /new /bin/new ${tools}/new`,
      );
      expect([stdout, stderr.match(/Read-only file system/g)?.length]).toEqual([`${isGvisor ? 1 : 0}\ntool\ntop\n`, 3]);
    });

    it("follows the workspace's top folder, and says so while it cannot", async () => {
      const { shell, fs, sh } = await site(type, options).next();
      await sh("true");
      await fs.mkdir("/data");
      await sh("echo kept >/data/f; cp /data/f copy; sleep 300 >/dev/null 2>&1 &");
      expect(await text(fs, "copy")).toBe("kept\n");
      await fs.mkdir("/later");
      expect((await shell.exec("true")).stderr).toMatch(/^sandbox: "\/later" has come/);
    });

    it("may be an image that has nothing but sh", async () => {
      const { run, sandbox, start } = await fresh({ image: BARE_IMAGE });
      expect(await run("echo $((6 * 7)) >f; read -r n <f; echo $n; ls")).toMatchObject({
        exitCode: 127,
        stdout: "42\n",
      });
      const endless = start("echo ready; while :; do :; done");
      await endless.printed("ready");
      await endless.stop();
      await until(() => sandbox.isEmpty());
      expect(await sandbox.portUrl(3000)).toMatch(/^http:\/\/127.0.0.1:/);
    });

    it("gets bash where the image has it, and with `script` a terminal", async () => {
      const [plain, { out }] = await Promise.all([fresh(), fresh({ image: BASH_IMAGE })]);
      const script = '[ -n "$BASH_VERSION" ] && echo bash; test -t 1 && stty size';
      expect([await plain.out(script), await out(script)]).toEqual(["", "bash\n"]);
      const terminal = { columns: 91, rows: 17 };
      expect(await out(script, { terminal, stdin: new PassThrough() })).toBe("bash\r\n17 91\r\n");
    });

    it("has a name for its user, which git is told", async () => {
      const { out } = await fresh();
      expect(await out('whoami; grep -c "name = user" "$GIT_CONFIG_SYSTEM"')).toBe("root\n1\n");
    });

    it("takes Ctrl-P Ctrl-Q as input", async () => {
      const { out } = await fresh();
      expect((await out("wc -c", { stdin: Buffer.from("\x10\x11") })).trim()).toBe("2");
    });
  });

  describe("its walls", () => {
    it("let a port out, and the allowed hosts in", async () => {
      const port = await serve((_, response) => response.end("allowed\n"));
      resolveToLoopback();
      const { run, out, sandbox } = await fresh({ network: { allow: ["yes.test", `127.0.0.1:${port}`] } });
      expect(await out(`wget -qO- http://yes.test:${port}/`)).toBe("allowed\n");
      expect((await run(`wget -qO- http://no.test:${port}/`)).stderr).toContain(`no.test:${port} was refused`);
      expect(await out(`wget -Y off -qO- http://127.0.0.1:${port}/`)).toBe("");
      await until(() => sandbox.isEmpty());
      await out("echo inside >index.html; httpd -p 127.0.0.1:3000");
      expect(await (await fetch(await sandbox.portUrl(3000))).text()).toBe("inside\n");
    });

    it.runIf(isGvisor)("limit processes", async () => {
      const { run } = await fresh({ limits: { processes: 20 } });
      const crowd = await run("for n in $(seq 40); do sleep 100 & done; wait");
      expect(crowd.exitCode).not.toBe(0);
      expect(crowd.stderr).toContain("(limits.processes, 20) was met");
    });

    it("limit the disk", async () => {
      const { run } = await fresh({ limits: { diskBytes: 4 * MIB } });
      expect((await run(takeUp(20, "big"))).stderr).toContain("(limits.diskBytes, 4 MiB) was met");
      expect(await run("rm big")).toMatchObject({ exitCode: 0, stderr: "" });
    });

    it.each([{ memoryBytes: 256 * MIB }, { cpus: 0.5 }])(
      "refuse %o, which the engine or the runtime drops",
      async (limits) => {
        const setup = newSetup({ ...provider, limits });
        await expect(Sandbox.open(setup)).rejects.toThrow(
          `ENOTSUP: limits.${Object.keys(limits)} cannot be kept: the engine has`,
        );
        await expectNothingLeft(setup);
        expect(containers()).toEqual([]);
      },
    );
  });
}

export function startSuite({ provider, podman, containers, runArgs }: Podman): void {
  describe("a start", () => {
    it.each([
      ["the image", { image: "localhost/missing" }, /ENOTSUP.*localhost\/missing: image not known/],
      ["a flag", { engineArgs: [...provider.engineArgs, "--no-such-flag"] }, /ENOTSUP.*unknown flag: --no-such-flag/],
      ["the runtime", { runtime: "/no/such/runtime" }, /ENOTSUP.*\/no\/such\/runtime/],
      ["the shell", { engineArgs: [...provider.engineArgs, "--entrypoint=/no/sh"] }, /ENOTSUP.*\/no\/sh/s],
    ])("that fails at %s shows the engine's words, and leaves nothing", async (_, change, message) => {
      const setup = newSetup({ ...provider, ...change });
      await expect(Sandbox.open(setup)).rejects.toThrow(message);
      await expectNothingLeft(setup);
      expect(containers()).toEqual([]);
    });

    it("replaces a stray container that has our label, and leaves one of our name that has not", async () => {
      const setup = newSetup(provider);
      const { sandbox } = await open(setup);
      const [name] = containers();
      await sandbox.stop();
      const stray = (...flags: string[]) =>
        podman("run", "--detach", `--name=${name}`, ...flags, ...runArgs, IMAGE, "sleep", "300");

      const foreign = stray();
      await expect(Sandbox.open(setup)).rejects.toThrow(/ENOTSUP.*already in use/);
      expect(podman("inspect", "--format={{.Id}} {{.State.Running}}", name)).toBe(`${foreign} true`);
      podman("rm", "--force", "--time=0", name);

      const ours = stray(`--label=s3-bun-cached-fs.sandbox=${name.slice("s3cfs-".length)}`);
      expect(await (await open(setup)).out("echo new")).toBe("new\n");
      expect(podman("ps", "--all", "--quiet", "--no-trunc")).not.toContain(ours);
    });

    it("adopts no container without our label, and stops the one of ours that it cannot use", async () => {
      const setup = newSetup(provider);
      await open(setup);
      const [name] = containers();
      podman("rename", name, "moved");
      podman("run", "--detach", `--name=${name}`, ...runArgs, IMAGE, "sleep", "300");
      expect(await Sandbox.adopt(setup)).toBeUndefined();
      await Sandbox.stopIn(setup.folder);
      expect(containers()).toEqual([name]);
      podman("rm", "--force", "--time=0", name);
    });
  });
}
