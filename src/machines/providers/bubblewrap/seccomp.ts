// The system calls that a guest is refused: the parts of the kernel that builds do not need, and that exploits do.

import { constants } from "node:os";
import { SYSCALLS, type Syscall } from "./syscalls.ts";

const REFUSED: Syscall[] = [
  ...(["add_key", "keyctl", "request_key", "bpf", "perf_event_open", "userfaultfd", "fanotify_init"] as const),
  ...(["init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot"] as const),
  ...(["mount", "umount2", "pivot_root", "chroot", "setns", "open_by_handle_at", "pidfd_getfd"] as const),
  ...(["syslog", "acct", "quotactl", "quotactl_fd", "swapon", "swapoff", "move_pages", "migrate_pages"] as const),
  ...(["ioperm", "iopl", "modify_ldt", "uselib"] as const),
];
/** A program that is told that these do not exist falls back on older calls. The flags of clone3 cannot be read here. */
const ABSENT: Syscall[] = [
  ...(["clone3", "io_uring_setup", "io_uring_enter", "io_uring_register"] as const),
  ...([
    "fsopen",
    "fsconfig",
    "fsmount",
    "fspick",
    "move_mount",
    "mount_setattr",
    "open_tree",
    "open_tree_attr",
  ] as const),
];
/** CLONE_NEWNS, and CLONE_NEWCGROUP up to CLONE_NEWNET. */
const NEW_NAMESPACES = 0x7e020000;
/** Only `unshare` takes it. To `clone` that bit is part of a signal's number. */
const NEW_TIME = 0x80;
/** Both put input into a terminal. */
const IOCTLS = { TIOCSTI: 0x5412, TIOCLINUX: 0x541c };
const FAMILIES = { AF_UNIX: 1, AF_INET: 2, AF_INET6: 10, AF_NETLINK: 16 };

/** `audit` is how the kernel names the ABI, and `column` its place in SYSCALLS. Both are little-endian. */
const ARCHITECTURES: Partial<Record<string, { audit: number; column: 0 | 1 }>> = {
  x64: { audit: 0xc000003e, column: 0 },
  arm64: { audit: 0xc00000b7, column: 1 },
};
/** The numbers of x32, an ABI that the kernel reports as x86-64, begin here. */
const X32 = 0x40000000;

/** Classic BPF. A jump skips so many instructions. */
type Instruction = [code: number, skipIfTrue: number, skipIfFalse: number, operand: number];
const TESTS = { equals: 0x15, atLeast: 0x35, hasAnyBit: 0x45 };
/** Offsets in `struct seccomp_data`. The kernel ignores the upper half of each argument that is looked at here. */
const FIELDS = { number: 0, architecture: 4, argument0: 16, argument1: 24 };

const load = (field: keyof typeof FIELDS): Instruction => [0x20, 0, 0, FIELDS[field]];
const answer = (action: number): Instruction => [0x06, 0, 0, action];
const fail = (code: keyof typeof constants.errno): Instruction => answer(0x00050000 | constants.errno[code]);
const ALLOW = answer(0x7fff0000);
const KILL = answer(0x80000000);

/** `body` must end in an answer. */
function when(test: keyof typeof TESTS, operand: number, ...body: Instruction[]): Instruction[] {
  return [[TESTS[test], 0, body.length, operand], ...body];
}

/** As `bwrap --seccomp` reads it. Undefined for an architecture whose numbers are not known here. */
export function seccompFilter(arch: string): Buffer | undefined {
  const { audit, column } = ARCHITECTURES[arch] ?? {};
  if (audit === undefined || column === undefined) return undefined;
  const on = (name: Syscall, ...body: Instruction[]): Instruction[] => {
    const number = SYSCALLS[name][column];
    return number === undefined ? [] : when("equals", number, ...body);
  };
  const among = (values: Record<string, number>, then: Instruction): Instruction[] =>
    Object.values(values).flatMap((value) => when("equals", value, then));
  const withoutFlags = (flags: number): Instruction[] => [
    load("argument0"),
    ...when("hasAnyBit", flags, fail("EPERM")),
    ALLOW,
  ];
  const usualFamilies = [load("argument0"), ...among(FAMILIES, ALLOW), fail("EAFNOSUPPORT")];

  const ownCalls = [
    load("number"),
    ...when("atLeast", X32, fail("ENOSYS")),
    ...on("ioctl", load("argument1"), ...among(IOCTLS, fail("EPERM")), ALLOW),
    ...on("clone", ...withoutFlags(NEW_NAMESPACES)),
    ...on("unshare", ...withoutFlags(NEW_NAMESPACES | NEW_TIME)),
    ...on("socket", ...usualFamilies),
    ...on("socketpair", ...usualFamilies),
    ...REFUSED.flatMap((name) => on(name, fail("EPERM"))),
    ...ABSENT.flatMap((name) => on(name, fail("ENOSYS"))),
    ALLOW,
  ];
  // Another ABI has other numbers. A program of one could not even exit, so it is killed.
  return encode([load("architecture"), ...when("equals", audit, ...ownCalls), KILL]);
}

function encode(program: Instruction[]): Buffer {
  const bytes = Buffer.alloc(8 * program.length);
  for (const [n, [code, skipIfTrue, skipIfFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * n);
    bytes.writeUInt8(skipIfTrue, 8 * n + 2);
    bytes.writeUInt8(skipIfFalse, 8 * n + 3);
    bytes.writeUInt32LE(operand, 8 * n + 4);
  }
  return bytes;
}
