import { existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, it } from "vitest";
import { seccompFilter } from "../../src/machines/providers/bubblewrap/seccomp.ts";
import { SYSCALLS } from "../../src/machines/providers/bubblewrap/syscalls.ts";
import { newSetup, open } from "../sandbox/rig.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";

const HEADERS = { x64: "/usr/include/x86_64-linux-gnu/asm/unistd_64.h", arm64: "/usr/include/asm-generic/unistd.h" };
/** Later than the headers of Debian 12. */
const RECENT = ["open_tree_attr"];

it.for(["x64", "arm64"])("the numbers of %s are those of the kernel's headers", (arch, { skip }) => {
  if (!existsSync(HEADERS[arch])) skip("linux-libc-dev is not installed");
  const header = readFileSync(HEADERS[arch], "utf8");
  for (const [name, numbers] of Object.entries(SYSCALLS)) {
    const number = new RegExp(`^#define __NR_${name}\\s+(\\d+)`, "m").exec(header)?.[1];
    if (number === undefined && RECENT.includes(name)) continue;
    expect([name, numbers[arch === "x64" ? 0 : 1]]).toEqual([name, number && Number(number)]);
  }
});

/** What the kernel would answer. It knows only the instructions that the filter uses. */
function verdict(filter: Buffer, architecture: number, number: number, ...args: number[]): number {
  const data = { 0: number, 4: architecture, 16: args[0] ?? 0, 24: args[1] ?? 0 };
  let value = 0;
  for (let at = 0; ; at += 8) {
    const [code, operand] = [filter.readUInt16LE(at), filter.readUInt32LE(at + 4)];
    const holds = { 21: value === operand, 53: value >= operand, 69: (value & operand) !== 0 }[code];
    if (code === 6) return operand;
    if (code === 32) value = data[operand];
    else at += 8 * filter[at + (holds ? 2 : 3)];
  }
}

it.for([
  { arch: "x64", own: 0xc000003e, other: 0x40000003, read: 0, bpf: 321, clone: 56 },
  { arch: "arm64", own: 0xc00000b7, other: 0x40000028, read: 63, bpf: 280, clone: 220 },
])("the filter of $arch goes by its own numbers, and admits no other ABI", ({ arch, own, other, read, bpf, clone }) => {
  const filter = seccompFilter(arch) as Buffer;
  const [ALLOW, EPERM, KILL] = [0x7fff0000, 0x50001, 0x80000000];
  expect([verdict(filter, own, read), verdict(filter, own, bpf), verdict(filter, other, read)]).toEqual([
    ALLOW,
    EPERM,
    KILL,
  ]);
  expect([verdict(filter, own, clone, 17), verdict(filter, own, clone, 0x10000011)]).toEqual([ALLOW, EPERM]);
  expect(verdict(filter, own, 0x40000000 + read) >>> 16).toBe(5);
});

describe.runIf(hasBubblewrap && seccompFilter(process.arch))("a guest under bubblewrap", () => {
  it("is refused what builds do not need", async () => {
    // Without the filter, each would get another answer, and none would change anything.
    const calls: [keyof typeof SYSCALLS, string, string][] = [
      ["keyctl", "9999", "EPERM"],
      ["add_key", "0, 0, 0, 0, 0", "EPERM"],
      ["bpf", "9999, 0, 0", "EPERM"],
      ["perf_event_open", "0, 0, 0, 0, -1", "EPERM"],
      ["userfaultfd", "-1", "EPERM"],
      ["mount", "0, 0, 0, 0, 0", "EPERM"],
      ["setns", "-1, 0", "EPERM"],
      ["unshare", "0x10000001", "EPERM"],
      ["clone", "0x10000200, 0, 0, 0, 0", "EPERM"],
      ["clone3", "0, 0", "ENOSYS"],
      ["io_uring_setup", "0, 0", "ENOSYS"],
      ["open_tree", "-1, 0, -1", "ENOSYS"],
      ["ioctl", "-1, 0x5412, 0", "EPERM"],
      ["ioctl", "-1, (1 << 32) + 0x5412, 0", "EPERM"],
      ["socket", "17, -1, 0", "EAFNOSUPPORT"],
      // The same calls, with arguments that are allowed.
      ["ioctl", "-1, 0x5413, 0", "EBADF"],
      ["socket", "2, -1, 0", "EINVAL"],
      ["unshare", "1", "EINVAL"],
    ];
    const script = calls.map(
      ([name, args]) =>
        `$! = 0; syscall(${SYSCALLS[name][process.arch === "x64" ? 0 : 1]}, ${args}); print "${name} ", (sort grep $!{$_}, keys %!)[0], "\\n";`,
    );
    const { run } = await open(newSetup("bubblewrap"));
    const { stdout } = await run(["perl", "-e", script.join("\n")]);
    expect(stdout.trim().split("\n")).toEqual(calls.map(([name, , code]) => `${name} ${code}`));
  });

  it("can still run threads, children and debuggers", async () => {
    const { out } = await open(newSetup({ type: "bubblewrap", expose: [dirname(process.execPath)] }));
    const commands = {
      [process.execPath]: `-e 'require("fs").promises.stat("/").then(() => console.log(require("child_process").execSync("echo ok") + ""))'`,
      python3: `-c 'import concurrent.futures as f, os; print(f.ThreadPoolExecutor().submit(os.popen("echo ok").read).result())'`,
      strace: "-fqe trace=none sh -c '/bin/echo ok' 2>/dev/null",
      gdb: "-batch -nx -ex run --args /bin/echo ok 2>/dev/null",
    };
    for (const [program, args] of Object.entries(commands)) {
      if (program !== process.execPath && !(await out(`command -v ${program}`))) continue;
      expect(await out(`${program} ${args}`), program).toMatch(/^ok$/m);
    }
  });
});
