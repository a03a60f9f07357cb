import { GrepOptions } from "../../../search/grep/options.ts";
import { FixedInput } from "../../streams/channel.ts";
import { fromBuffer, toBuffer } from "../../workarounds/raw-bytes.ts";
import type { Tool } from "../call.ts";
import { gunzipped, isGzip } from "./gzip.ts";
import { readWhole } from "./paths.ts";

/** Runs `grep` on each file's plain bytes. */
export const zgrep: Tool = {
  name: "zgrep",
  failure: 2,
  async run(call) {
    const { operands } = new GrepOptions(call.args, "basic");
    const args = [...call.args];
    for (const name of operands) args.splice(args.lastIndexOf(name), 1);
    const statuses: number[] = [];
    for (const name of operands.length > 0 ? operands : ["-"]) {
      const data = await call.attempt(name, () => readWhole(call, name));
      if (!data) continue;
      const labels = [...(name === "-" ? [] : [`--label=${name}`]), ...(operands.length > 1 ? ["-H"] : [])];
      const input = fromBuffer(isGzip(data) ? gunzipped(call, data) : data);
      statuses.push(await call.run(["grep", ...labels, ...args], { stdin: new FixedInput(toBuffer(input)) }));
    }
    call.exitCode ||= statuses.includes(2) ? 2 : Math.min(...statuses);
  },
};
