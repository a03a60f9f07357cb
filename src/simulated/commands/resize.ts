import { ENDLESS } from "../workarounds/devices.ts";
import { deviceBytes } from "../workarounds/endless-input.ts";
import { Refusal } from "../workarounds/notices.ts";
import type { Bytes } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { sizeOf } from "./size.ts";

function resized(bytes: Bytes, size: number): Bytes {
  return bytes.slice(0, size) + deviceBytes("/dev/zero", Math.max(0, size - bytes.length));
}

async function contentOf(call: Call, name: string): Promise<Bytes> {
  return (await call.stat(name)) ? call.read(name) : "";
}

export const truncate: Tool = {
  name: "truncate",
  options: "s|size= c|no-create",
  async run(call) {
    const [, sign, amount] = /^([+-]?)(.+)$/.exec(call.options.value("s") ?? "") ?? [];
    if (amount === undefined || call.operands.length === 0) throw new Error("you must specify --size and a file");
    for (const name of call.operands) {
      if (call.options.has("c") && !(await call.stat(name))) continue;
      await call.attempt(`cannot open '${name}' for writing`, async () => {
        const bytes = amount === "0" && !sign ? "" : await contentOf(call, name);
        await call.save(
          name,
          resized(bytes, Math.max(0, sign ? bytes.length + Number(sign + sizeOf(amount)) : sizeOf(amount))),
        );
      });
    }
  },
};

export const dd: Tool = {
  name: "dd",
  async run(call) {
    const unknown = call.args.find(
      (arg) => !/^(?:(?:if|of|bs|count|skip|seek|status)=|conv=notrunc$|iflag=fullblock$)/.test(arg),
    );
    if (unknown) throw new Refusal(unknown, "it has if, of, bs, count, skip, seek, status and conv=notrunc");
    const given = new Map(call.args.map((arg) => [arg.slice(0, arg.indexOf("=")), arg.slice(arg.indexOf("=") + 1)]));
    const block = sizeOf(given.get("bs") ?? "512");
    const [skip = 0, seek = 0, count] = ["skip", "seek", "count"].map((name) =>
      given.has(name) ? sizeOf(given.get(name) ?? "") * block : undefined,
    );
    const [input, output] = [given.get("if") ?? "-", given.get("of")];
    const data =
      ENDLESS.includes(input) && count !== undefined
        ? deviceBytes(input, count)
        : (await call.read(input)).slice(skip, skip + (count ?? Infinity));
    if (output === undefined) call.write(data);
    else {
      const before = seek > 0 || given.has("conv") ? await contentOf(call, output) : "";
      await call.save(
        output,
        resized(before, seek) + data + (given.has("conv") ? before.slice(seek + data.length) : ""),
      );
    }
    const records = `${Math.floor(data.length / block)}+${Number(data.length % block > 0)} records`;
    if (given.get("status") !== "none") call.stderr += `${records} in\n${records} out\n${data.length} bytes copied\n`;
  },
};
