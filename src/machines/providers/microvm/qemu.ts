import { cpus } from "node:os";
import { findProgram } from "../../../host/find-program.ts";
import type { ProviderOptions } from "../../sandbox/types.ts";
import { sizeOf } from "./guest.ts";
import { cannotBoot } from "./initramfs.ts";

/** One for the driver, and the rest for observers. */
export const PORTS = 4;
/** In the machine's folder, which is QEMU's working directory. */
export const FILES = {
  console: "console",
  initramfs: "initramfs",
  own: "own",
  port: (n: number): string => `port-${n}`,
} as const;

export function accelOf({ accel }: ProviderOptions): "kvm" | "hvf" | "tcg" {
  return accel ?? (process.platform === "darwin" ? "hvf" : "kvm");
}

export function findQemu(): string {
  const name = `qemu-system-${process.arch === "arm64" ? "aarch64" : "x86_64"}`;
  const program = findProgram(name);
  if (program) return program;
  throw cannotBoot(
    `${name} is not on PATH`,
    "install QEMU (`apt install qemu-system-x86`, `dnf install qemu-system-x86-core`)",
  );
}

export function qemuArguments(
  options: ProviderOptions,
  kernel: string,
  disk: string,
  shares: Record<string, string>,
): string[] {
  const accel = accelOf(options);
  const isArm = process.arch === "arm64";
  const { megabytes, cores } = sizeOf(options).machine;
  const kernelLine = [
    `console=${isArm ? "ttyAMA0" : "ttyS0"} quiet loglevel=3 panic=-1`,
    ...(isArm ? [] : ["reboot=t"]),
    // Without it, an emulated kernel hangs as it measures its clock.
    ...(accel === "tcg" && !isArm ? [`tsc_early_khz=${(cpus()[0]?.speed || 2000) * 1000}`] : []),
  ];
  const ports = Array.from({ length: PORTS }, (_, n) => [
    ...["-chardev", `socket,id=port${n},path=${FILES.port(n)},server=on,wait=off`],
    ...["-device", `virtserialport,chardev=port${n},name=port${n}`],
  ]);
  const folders = Object.entries({ own: FILES.own, ...shares }).map(([tag, path], n) => [
    ...["-fsdev", `local,id=share${n},path=${asValue(path)},security_model=none,readonly=on,multidevs=remap`],
    ...["-device", `virtio-9p-device,fsdev=share${n},mount_tag=${tag}`],
  ]);
  return [
    ...["-accel", accel, "-M", isArm ? "virt" : "microvm,rtc=on", "-cpu", accel === "tcg" ? "max" : "host"],
    ...["-m", `${megabytes}`, "-smp", `${cores}`, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"],
    ...(process.platform === "linux" ? ["-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny"] : []),
    ...[
      "-serial",
      `file:${FILES.console}`,
      "-kernel",
      kernel,
      "-initrd",
      FILES.initramfs,
      "-append",
      kernelLine.join(" "),
    ],
    ...["-drive", `if=none,id=disk,format=raw,discard=unmap,file.driver=file,file.filename=${asValue(disk)}`],
    ...[
      "-device",
      "virtio-blk-device,drive=disk",
      "-device",
      "virtio-serial-device",
      ...ports.flat(),
      ...folders.flat(),
    ],
    ...(options.network === "host"
      ? ["-netdev", "user,id=net", "-device", "virtio-net-device,netdev=net"]
      : ["-nic", "none"]),
  ];
}

/** A comma would begin another option. */
function asValue(text: string): string {
  return text.replaceAll(",", ",,");
}
