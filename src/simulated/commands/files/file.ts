import { logCaught } from "../../../debug.ts";
import { Refusal } from "../../workarounds/notices.ts";
import type { Call, Tool } from "../call.ts";
import { reasonOf } from "../reasons.ts";
import { type Kind, kindOf } from "./file-kinds.ts";
import { isStream, look, statusOf } from "./paths.ts";
import { deviceMinor } from "./status.ts";

async function examine(call: Call, name: string): Promise<Kind> {
  const { tree } = call;
  const path = call.path(name);
  const minor = deviceMinor(path);
  if (minor) return { text: `character special (1/${minor})`, type: "inode/chardevice" };
  const stat =
    name === "-" || isStream(call, name) ? undefined : await statusOf(call, path, call.options.isOn("L", "h"));
  if (stat?.type === "directory") return { text: "directory", type: "inode/directory" };
  if (stat?.type === "symlink") {
    const text = `${(await look(call, name)) ? "" : "broken "}symbolic link to ${await tree.readlink(path)}`;
    return { text, type: "inode/symlink", charset: "" };
  }
  if (stat?.size && !(stat.mode & 0o400)) {
    const text = `${stat.mode & 0o200 ? "writable, " : ""}${stat.mode & 0o100 ? "executable, " : ""}regular file, no read permission`;
    return { text, type: text, charset: "" };
  }
  const known = kindOf(stat?.size === 0 ? "" : await call.read(name));
  if (known?.mayBeSource && !call.options.has("mime-encoding"))
    call.parent.noticeLack("file", `naming the language of ${name}`, "only its encoding is named");
  if (known) return known;
  const ask = async (...flags: string[]): Promise<string> =>
    (await call.builtin(["-b", ...flags, name])).stdout.trimEnd();
  const text = await ask();
  if (/^data$|\btext\b/.test(text)) return { text: "data", type: "application/octet-stream" };
  if (!call.options.has("i", "mime-type", "mime-encoding"))
    call.warn(`file: ${new Refusal(`a full description of ${name}`, "only its format is named").message}\n`);
  return { text, type: await ask("-i") };
}

/** just-bash's `file` tells text by a file's name, and UTF-16 as audio. It still names the rarer binary formats. */
export const file: Tool = {
  name: "file",
  options: "b|brief i|mime mime-type mime-encoding L|dereference h|no-dereference N|no-pad",
  async run(call) {
    const { options, operands } = call;
    if (operands.length === 0) throw new Error("missing operand");
    const labels = operands.map((name) => name && `${name === "-" ? "/dev/stdin" : name}: `);
    const width = options.has("N") ? 0 : labels.reduce((most, label) => Math.max(most, label.length), 0);
    const asked = options.last("i", "mime-type", "mime-encoding");
    for (const [at, name] of operands.entries()) {
      const {
        text,
        type,
        charset = "binary",
      } = await examine(call, name).catch((error): Kind => {
        const reason = reasonOf(error);
        if (!reason) throw error;
        logCaught(error);
        const text = `cannot open \`${name}' (${reason})`;
        return { text, type: text, charset: "" };
      });
      const mime = {
        i: charset ? `${type}; charset=${charset}` : type,
        "mime-type": type,
        "mime-encoding": charset || type,
      };
      call.print(`${options.has("b") ? "" : labels[at]?.padEnd(width)}${asked ? mime[asked] : text}\n`);
    }
  },
};
