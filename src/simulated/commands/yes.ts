import { ENDLESS_BYTES, endlessOutput } from "../streams/channel.ts";
import { textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";

/** just-bash's `yes` stops at a limit, and exits 0. This one goes on until nobody reads. */
export const yes: Tool = {
  name: "yes",
  options: "",
  async run(call) {
    const line = textToBytes(`${call.operands.length > 0 ? call.operands.join(" ") : "y"}\n`);
    const block = toBuffer(line.repeat(Math.ceil(2 ** 15 / line.length)));
    for (let length = 0; !call.keepsOutput && length <= ENDLESS_BYTES + block.length * 4; length += block.length) {
      call.write(block);
      await call.drain();
    }
    throw endlessOutput();
  },
};
