import { Refusal } from "../../../workarounds/notices.ts";
import type { Call } from "../../call.ts";

const FLAGS = ["c", "x", "t", "v", "j", "J", "a", "O", "p", "k", "m"];
const VALUED: Record<string, string> = {
  f: "-f",
  C: "-C",
  exclude: "--exclude",
  "strip-components": "--strip-components",
};

/** The runtime has neither bzip2 nor xz, so just-bash's `tar` takes those archives, with the options that it gets right. */
export async function runForeign(call: Call): Promise<void> {
  const { options } = call;
  const args = options.given.flatMap(({ name, value }) => {
    const option = VALUED[name];
    if (option) return option.length > 2 ? `${option}=${value}` : [option, value];
    if (name === "add-file" || FLAGS.includes(name)) return name === "add-file" ? value : `-${name}`;
    throw new Refusal(`the option ${name} with bzip2 or xz`, "use gzip, with -z");
  });
  if (options.has("t") && options.has("v")) throw new Refusal("-tv with bzip2 or xz", "leave out -v");
  const fs = options.has("c") ? { ...call.fs, stat: call.fs.lstat } : call.fs;
  const result = await call.builtin(options.has("x") ? [...args, "-p"] : args, { fs });
  if (!options.has("v") || result.stdout !== "") return call.adopt(result);
  // It lists on stderr.
  const [stdout = "", stderr = ""] = [false, true].map((isError) =>
    result.stderr.replace(/.*\n/g, (line) => (line.startsWith("tar: ") === isError ? line : "")),
  );
  call.adopt({ stdout, stderr, exitCode: result.exitCode });
}
