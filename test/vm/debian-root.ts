import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { apt, debianKernel, installFromDebian, toolFolder } from "../support/debian.ts";

const PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "dbus-user-session", "libpam-systemd", "udev", "kmod", "apparmor"],
  ...["bubblewrap", "docker.io", "busybox-static", "git", "procps", "curl", "libatomic1"],
];

/** An ext4 image of this machine's release of Debian, with systemd and Docker. It is built once, which needs root. */
export function debianRoot(): string {
  const { modules } = debianKernel();
  const version = basename(modules);
  const name = `debian-root-${createHash("sha256").update(`${version} ${PACKAGES}`).digest("hex").slice(0, 8)}`;
  const folder = toolFolder(name, (tree, scratch) => {
    installFromDebian({ debootstrap: "debootstrap", mke2fs: "e2fsprogs" });
    const root = join(scratch, "root");
    const release = /^VERSION_CODENAME=(\w+)/m.exec(readFileSync("/etc/os-release", "utf8"))?.[1] as string;
    const mirror = /'(\S+)\/pool\//.exec(apt("apt-get", ["download", "--print-uris", "base-files"], scratch))?.[1];
    // What debootstrap mounts or starts ends with these namespaces.
    const run = (...words: string[]) =>
      execFileSync("unshare", ["--mount", "--pid", "--fork", ...words], { stdio: "pipe", maxBuffer: 2 ** 26 });
    run("debootstrap", "--variant=minbase", `--include=${PACKAGES}`, release, root, ...(mirror ? [mirror] : []));
    run("sh", "-c", 'rm "$0"/var/cache/apt/archives/*.deb; mkdir -p "$0/lib/modules"', root);
    run("cp", "-al", modules, join(root, "lib/modules"));
    run("chroot", root, "depmod", version);
    run("mke2fs", "-q", "-t", "ext4", "-d", root, join(tree, "root.ext4"), "8G");
  });
  return join(folder, "root.ext4");
}
