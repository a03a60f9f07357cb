import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { installFromDebian, unpackDebian } from "../support/debian.ts";
import { freePort } from "../support/ports.ts";
import { tempDir } from "../support/temp.ts";
import { Box } from "./box.ts";

export function newKey(path: string): string {
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path]);
  return readFileSync(`${path}.pub`, "utf8");
}

/** OpenSSH's server on loopback, as a user who is not root, in a box. */
export async function startSshd() {
  installFromDebian({ ssh: "openssh-client" });
  const programs = unpackDebian(["openssh-server", "libwrap0"]);
  const [folder, port] = [tempDir(), await freePort()];
  const at = (name: string) => join(folder, name);
  mkdirSync(at("sshd"));
  writeFileSync(at("known_hosts"), `[127.0.0.1]:${port} ${newKey(at("sshd/host"))}`);
  writeFileSync(at("sshd/authorized"), newKey(at("key")));
  writeFileSync(at("sshd/banner"), "Welcome. Nothing here is yours.\n");
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    "HostKey /sshd/host",
    "AuthorizedKeysFile /sshd/authorized",
    "Banner /sshd/banner",
  ];
  writeFileSync(at("sshd/config"), [...settings, "UsePAM no", "StrictModes no", "PidFile none", ""].join("\n"));
  execFileSync("chown", ["-R", "1001", at("sshd")]);
  const config = (more = "") => {
    const path = at(`config-${crypto.randomUUID()}`);
    writeFileSync(
      path,
      `${more}\nHost build\nHostName 127.0.0.1\nPort ${port}\nUser guest\nIdentityFile ${at("key")}\nUserKnownHostsFile ${at("known_hosts")}\n`,
    );
    return path;
  };
  const box = new Box(at("box"));
  const checkouts = join(box.folder, "root/home/guest/.local/share/s3cfs/machines");

  async function start() {
    const libraries = ["lib", "usr/lib"]
      .map((lib) => `/programs/${lib}/${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`)
      .join(":");
    await box.start({
      uid: 1001,
      // Process 1 must reap.
      command: ["sh", "-c", "/programs/usr/sbin/sshd -D -E /dev/null -f /sshd/config; exit"],
      flags: ["--ro-bind", programs, "/programs", "--ro-bind", at("sshd"), "/sshd"],
      env: { LD_LIBRARY_PATH: libraries },
    });
    const answers = () =>
      new Promise((resolve) =>
        connect(port, "127.0.0.1")
          .on("error", () => resolve(false))
          .on("data", function () {
            this.destroy();
            resolve(true);
          }),
      );
    while (!(await answers())) await sleep(20);
  }
  await start();
  return {
    port,
    box,
    at,
    config,
    checkouts,
    provider: { type: "ssh", host: "build", sshArgs: ["-F", config()] },
    /** It comes back without its checkouts. */
    async killMachines() {
      await box.kill();
      rmSync(checkouts, { recursive: true, force: true });
      await start();
    },
    leftovers: async () => (existsSync(checkouts) ? readdirSync(checkouts).filter((name) => name !== "programs") : []),
    stop: () => box.remove(),
  };
}
