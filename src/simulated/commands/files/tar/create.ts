import type { FileStatus } from "../../../../vfs/vfs.ts";
import { type Call, inside } from "../../call.ts";
import { parseDate, zoneOf } from "../../dates.ts";
import { modeAfter } from "../mode-notation.ts";
import { checkSize, isSameFile, statusOf, withoutEndSlashes } from "../paths.ts";
import { OWNER } from "../status.ts";
import { walk } from "../walk.ts";
import type { Account, Member } from "./format.ts";
import { exclusion, type Operand, relativeName, transformer } from "./names.ts";

/** From `NAME`, `ID` or `NAME:ID`. */
function accountOf({ options }: Call, option: string): Account {
  const [, name = "", digits] = /^(.*?)(?:(?:^|:)(\d+))?$/.exec(options.value(option) ?? OWNER.name) ?? [];
  const id = digits === undefined ? (name === "root" ? 0 : OWNER.id) : Number(digits);
  const known = id === 0 ? "root" : id === OWNER.id ? OWNER.name : "";
  return { id, name: options.has("numeric-owner") ? "" : name || known };
}

export interface Collecting {
  /** The archive, which is not put into itself. */
  archive: FileStatus | undefined;
  /** By name, the time of what the archive holds already and need not get again. */
  held: Map<string, number>;
  list(member: Member): void;
}

/** The members for `operands`, and the names of the files that they were made of. */
export async function collect(
  call: Call,
  operands: Operand[],
  { archive, held, list }: Collecting,
): Promise<{ members: Member[]; sources: string[] }> {
  const { options, tree } = call;
  const [members, sources]: [Member[], string[]] = [[], []];
  const [owner, group, transform] = [accountOf(call, "owner"), accountOf(call, "group"), transformer(call)];
  const [time, notation] = [options.value("mtime"), options.value("mode")];
  const fixedTime = time === undefined ? undefined : parseDate(time, zoneOf(call));
  const firstNames = new Map<string, string>();
  let total = 0;
  for (const { name: operand, folder, excluded } of operands) {
    await tree.stat(`${call.path(folder)}/`);
    const start = operand.startsWith("/") || operand === "" ? "" : inside(folder, "");
    const isExcluded = exclusion(excluded);
    const top = call.path(start + withoutEndSlashes(operand));
    if (isExcluded(withoutEndSlashes(operand))) continue;
    if (!(await call.attempt(`${operand}: Cannot stat`, () => statusOf(call, top, options.has("h"))))) continue;
    const visits = walk(call, start + withoutEndSlashes(operand), {
      admits: (name) => !isExcluded(name.slice(start.length)),
      enters: () => !options.has("no-recursion"),
      links: options.has("h") ? "L" : "P",
    });
    for await (const { name: source, stat } of visits) {
      if (isSameFile(stat, archive)) {
        call.warn(`tar: ${source.slice(start.length)}: file is the archive; not dumped\n`);
        continue;
      }
      const [path, given] = [call.path(source), source.slice(start.length)];
      if (stat.type !== "symlink" && !(await tree.access(path, "r")) && (stat.type === "directory" || stat.size > 0)) {
        if (stat.type === "file") call.fail(`${given}: Cannot open: Permission denied`);
        continue;
      }
      const end = stat.type === "directory" ? "/" : "";
      const name = transform(relativeName(call, given)).replace(/\/*$/, end);
      const mtime = Math.floor((fixedTime ?? stat.mtime).getTime() / 1000);
      if (mtime <= (held.get(name) ?? -Infinity)) continue;
      const mode = notation === undefined ? stat.mode : modeAfter(notation, stat.mode, end !== "", call.umask);
      const member: Member = { name, type: stat.type, mode, mtime, target: "", owner, group, data: Buffer.of() };
      const twin = end || options.has("hard-dereference") ? undefined : firstNames.get(stat.identity);
      if (twin !== undefined) Object.assign(member, { type: "hardlink", target: twin });
      else if (stat.type === "symlink") member.target = transform(await tree.readlink(path));
      else if (stat.type === "file" && stat.size > 0) {
        total += stat.size;
        checkSize(call, total);
        member.data = await tree.readFile(path);
      }
      if (twin === undefined && (stat.nlink > 1 || options.has("h") || operands.length > 1))
        firstNames.set(stat.identity, name);
      list({ ...member, name: given.replace(/\/*$/, end) });
      members.push(member);
      sources.push(source);
    }
  }
  return { members, sources };
}
