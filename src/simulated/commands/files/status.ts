import type { FileKind, FileStatus, FileType } from "../../../vfs/vfs.ts";
import { Refusal } from "../../workarounds/notices.ts";
import type { Call } from "../call.ts";
import { sizeOf } from "../size.ts";

/** The size that a folder reports on the usual Linux filesystems. */
const FOLDER_BYTES = 4096;

/** The one user and group that own every file. */
export const OWNER = { name: "user", id: 1000 } as const;

export const TYPE_BITS: Record<FileType, number> = { file: 0o100000, directory: 0o40000, symlink: 0o120000 };
export const TYPE_LETTERS: Record<FileType, string> = { file: "f", directory: "d", symlink: "l" };

const DEVICE_MINORS = new Map([
  ["/dev/null", 3],
  ["/dev/zero", 5],
]);

/** The minor number of a character device, which the tree holds as a file. The major number is 1. */
export function deviceMinor(pathOrIdentity = ""): number | undefined {
  return DEVICE_MINORS.get(pathOrIdentity);
}

export function modeText({ type, mode, identity }: FileKind & { identity?: string }): string {
  const bits = Array.from("rwxrwxrwx", (letter, at) => (mode & (0o400 >> at) ? letter : "-"));
  for (const [at, letter] of ["s", "s", "t"].entries()) {
    if (mode & (0o4000 >> at)) bits[at * 3 + 2] = bits[at * 3 + 2] === "x" ? letter : letter.toUpperCase();
  }
  return (deviceMinor(identity) ? "c" : TYPE_LETTERS[type].replace("f", "-")) + bits.join("");
}

export function shownSize({ type, size }: FileStatus): number {
  return type === "directory" ? FOLDER_BYTES : size;
}

/** The space that the file would take on a disk with blocks of 4 KiB. */
export function diskBytes(stat: FileStatus): number {
  return stat.type === "symlink" ? 0 : Math.ceil(shownSize(stat) / 4096) * 4096;
}

export function inodeOf({ identity }: FileStatus): string {
  return /\d+$/.exec(identity)?.[0] ?? "0";
}

/** For a command that was asked for a time which a workspace does not keep. */
export function warnOfOtherTimes(call: Call): void {
  const { message } = new Refusal("a time of access, change or birth", "the time of the last modification stands in");
  call.parent.notice(`${call.name}: ${message}`);
}

/** As `ls -h` prints it: rounded up. */
export function humanSize(size: number, base = 1024): string {
  if (size < base) return String(size);
  for (let power = 1; ; power++) {
    const tenths = Math.ceil((size / base ** power) * 10);
    const whole = Math.ceil(size / base ** power);
    if (whole < base) return (tenths < 100 ? (tenths / 10).toFixed(1) : whole) + ("KMGTPE"[power - 1] ?? "");
  }
}

/** Prints sizes in a unit of `--block-size`, such as `512`, `1K`, `M` or `human-readable`. */
export function inUnits(unit: string): (size: number) => string {
  if (unit === "human-readable") return humanSize;
  if (unit === "si") return (size) => humanSize(size, 1000).replace("K", "k");
  const [, suffix = ""] = /^([A-Za-z]+)$/.exec(unit) ?? [];
  const bytes = sizeOf((suffix ? `1${unit}` : unit).replace(/[mgt]/, (letter) => letter.toUpperCase()));
  if (bytes === 0) throw new Error(`invalid --block-size argument '${unit}'`);
  const shown = suffix.replace(/^./, (letter) => letter.toUpperCase()).replace("KB", "kB");
  return (size) => Math.ceil(size / bytes) + shown;
}
