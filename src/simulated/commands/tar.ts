import type { IFileSystem } from "just-bash";
import type { Tool } from "./call.ts";

/** just-bash's `tar` archives what a link leads to, forgets modes without `-p`, and lists on stderr. */
export const tar: Tool = {
  name: "tar",
  failure: 2,
  async run(call) {
    const letters = call.args
      .filter((arg, at) => /^-[A-Za-z]+$/.test(arg) || (at === 0 && !arg.startsWith("-")))
      .join("");
    const creates = /[cru]/.test(letters) || call.args.includes("--create");
    const extracts = letters.includes("x") || call.args.includes("--extract");
    const fs: IFileSystem = creates ? { ...call.fs, stat: call.fs.lstat } : call.fs;
    const result = await call.builtin(extracts ? [...call.args, "-p"] : call.args, { fs });
    const isListing = letters.includes("v") && result.stdout === "";
    const [names, errors] = [false, true].map((isError) =>
      result.stderr.replace(/.*\n/g, (line) => (line.startsWith("tar: ") === isError ? line : "")),
    );
    call.adopt(isListing ? { stdout: names ?? "", stderr: errors ?? "", exitCode: result.exitCode } : result);
  },
};
