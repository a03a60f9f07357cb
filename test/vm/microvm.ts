import { existsSync, readdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { isLiving } from "../../src/host/process-identity.ts";
import { readRecord } from "../../src/host/sandbox-record.ts";
import { hostProcesses } from "../sandbox/rig.ts";
import { debianKernel, fromDebian, installFromDebian } from "../support/debian.ts";

/** The provider microvm under emulation, on Debian's kernel. */
export function emulatedMicrovm() {
  installFromDebian({ "qemu-system-x86_64": "qemu-system-x86", mke2fs: "e2fsprogs" });
  process.env.PATH += delimiter + dirname(fromDebian("busybox-static", "busybox"));
  return {
    provider: { type: "microvm", accel: "tcg", ...debianKernel(), limits: { memoryBytes: 512 * 2 ** 20 } },
    async killMachines(checkoutRoot: string) {
      for (const name of existsSync(checkoutRoot) ? readdirSync(checkoutRoot) : []) {
        const launcher = readRecord(join(checkoutRoot, name, "sandbox"))?.launcher;
        if (launcher && isLiving(launcher)) process.kill(launcher.pid, "SIGKILL");
      }
    },
    leftovers: async () =>
      hostProcesses().flatMap(({ args }) => (args.includes("-M microvm,rtc=on -cpu max") ? args : [])),
  };
}
