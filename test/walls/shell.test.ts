import { writeFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { rig } from "../checkout/rig.ts";
import { gate, output, printed, site } from "../processes/helpers.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { MIB, serve, takeUp } from "./rig.ts";

/** Answers each connection to port 3000 with its argument. */
const server = (answer: string) =>
  `perl -MIO::Socket::INET -e '$| = 1; $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 9, ReuseAddr => 1);` +
  ` print "up\\n"; while ($c = $s->accept) { 1 while <$c> =~ /\\S/; print $c "HTTP/1.0 200 OK\\r\\n\\r\\n@ARGV"; close $c }' ${answer}`;
const text = async (url: string) => (await fetch(url)).text();

describe("portUrl", () => {
  it("is ENOTSUP on just-bash, and refuses what is no port", async () => {
    const { shell } = await rig("just-bash").open();
    await expect(shell.portUrl(3000)).rejects.toThrow(/^ENOTSUP: portUrl needs a sandbox/);
    for (const port of [0, 65_536, 1.5, "3000"]) await expect(shell.portUrl(port)).rejects.toThrow(/EINVAL: the port/);
  });
});

describe.runIf(hasBubblewrap)("a shell's walls", () => {
  it("give a port's URL before any command, and until the close", async () => {
    const { shell, fs } = await site("bubblewrap").next();
    const url = await shell.portUrl(3000);
    await printed(await shell.spawn(server("mine")), "up");
    expect([await text(url), await shell.portUrl(3000)]).toEqual(["mine", url]);
    await fs.close();
    await expect(fetch(url)).rejects.toThrow();
  });

  it("stand again around a sandbox that the next server adopts", async () => {
    const port = await serve((_, response) => response.end("allowed\n"));
    const here = site("bubblewrap", { network: { allow: [`127.0.0.1:${port}`] } });
    const download = `${gate("go")}; curl -s 127.0.0.1:${port}; curl -s https://other.test`;
    await (await here.server([{ spawn: server("survivor") }, { spawn: download }])).kill();

    const { shell } = await here.next();
    const [web, build] = await shell.listProcesses();
    await printed(web, "up");
    expect(await text(await shell.portUrl(3000))).toBe("survivor");
    await shell.exec("touch go");
    expect(await build.wait()).toMatchObject({ exitCode: 56 });
    expect(await output(build)).toEqual({
      stdout: "allowed\n",
      stderr: expect.stringContaining("other.test:443 was refused"),
    });
  });

  it("stand again after a guest has killed all it can", async () => {
    const port = await serve((_, response) => response.end("allowed"));
    const { shell } = await site("bubblewrap", { network: { allow: [`127.0.0.1:${port}`] } }).next();
    await shell.exec("kill -KILL -1");
    expect((await shell.exec(`curl -s 127.0.0.1:${port}`)).stdout).toBe("allowed");
  });

  it("spare a spawned server when a command fills the disk, and end one that does so itself", async () => {
    const { shell } = await site("bubblewrap", { limits: { diskBytes: 4 * MIB } }).next();
    const web = await shell.spawn(server("spared"));
    await printed(web, "up");
    const url = await shell.portUrl(3000);
    const fill = `${takeUp(3, "a")}; ${takeUp(3, "b")}; sleep 100`;
    expect(await shell.exec(fill)).toMatchObject({
      exitCode: 137,
      stderr: expect.stringContaining("limits.diskBytes"),
    });
    expect([await text(url), (await shell.exec("rm a b")).exitCode]).toEqual(["spared", 0]);

    const filler = await shell.spawn(fill);
    expect(await filler.wait()).toMatchObject({ exitCode: 137 });
    expect((await output(filler)).stderr).toContain("limits.diskBytes");
  });

  it("keep the limit on disk while no server runs", async () => {
    const here = site("bubblewrap", { limits: { diskBytes: 4 * MIB } });
    const slowly = `${gate("go")}; for n in $(seq 100); do ${takeUp(1, "$n")}; sleep 0.5; done`;
    await (await here.server([{ spawn: slowly }])).kill();
    writeFileSync(here.onDisk("/workspace/go"), "");
    const [filler] = await (await here.next()).shell.listProcesses();
    expect((await output(filler, { follow: true })).stderr).toContain("limits.diskBytes");
    expect(await filler.status()).toMatchObject({ state: "exited", exitCode: 137 });
  });
});
