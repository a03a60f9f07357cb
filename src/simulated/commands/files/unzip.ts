import { Refusal } from "../../workarounds/notices.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { strftime, zoneOf } from "../dates.ts";
import { checkSize, folderName, lastName, look, makeFolders, readWhole, stepsOf, succeeds } from "./paths.ts";
import { TYPE_BITS } from "./status.ts";
import { anyOf, withLists } from "./zip.ts";
import { contentOf, STORED, unpackZip, type ZipMember } from "./zip-format.ts";

const CANNOT_WRITE = 50;

function list(call: Call, members: ZipMember[], isBare: boolean): void {
  const total = members.reduce((sum, { size }) => sum + size, 0);
  if (!isBare) call.print("  Length      Date    Time    Name\n---------  ---------- -----   ----\n");
  for (const { name, size, time } of members)
    call.print(`${String(size).padStart(9)}  ${strftime("%F %R", time, zoneOf(call))}   ${name}\n`);
  const count = `${members.length} file${members.length === 1 ? "" : "s"}`;
  if (!isBare) call.print(`---------${" ".repeat(21)}-------\n${String(total).padStart(9)}${" ".repeat(21)}${count}\n`);
}

function verb({ method }: ZipMember): string {
  return method === STORED ? " extracting" : "  inflating";
}

async function extract(call: Call, members: ZipMember[], say: (line: string) => void): Promise<void> {
  const { options, tree } = call;
  const top = options.value("d");
  if (top !== undefined && !(await succeeds(call, `cannot create ${top}`, () => makeFolders(call, [top])))) {
    call.exitCode = 2;
    return;
  }
  // Links come last, so that none leads a later member astray.
  const [links, folders]: [[string, string][], [string, ZipMember][]] = [[], []];
  async function setAttributes(target: string, { mode, time }: ZipMember): Promise<void> {
    if (mode & 0o777) await tree.chmod(call.path(target), mode & 0o777);
    await tree.utimes(call.path(target), time, time);
  }
  async function place(member: ZipMember, target: string): Promise<void> {
    const present = await look(call, target, false);
    if (target.endsWith("/")) {
      if (present) return;
      await makeFolders(call, stepsOf(target));
      folders.unshift([target, member]);
      return say(`   creating: ${target}`);
    }
    const isCurrent = present ? present.mtime.getTime() >= member.time.getTime() : options.has("f");
    if ((present && options.has("n")) || (options.has("u", "f") && isCurrent)) return;
    if (present && !options.has("o")) return call.fail(`${target} exists; use -o to replace it`, 1);
    const content = contentOf(member);
    if (present) await tree.rm(call.path(target));
    else if (!(await look(call, folderName(target)))) await makeFolders(call, stepsOf(target).slice(0, -1));
    await tree.writeFile(call.path(target), content);
    if ((member.mode & 0o170000) === TYPE_BITS.symlink) {
      links.push([target, Buffer.from(content).toString()]);
      return say(`    linking: ${target.padEnd(22)}  -> ${links.at(-1)?.[1]} `);
    }
    await setAttributes(target, member);
    say(`${verb(member)}: ${target.padEnd(22)}  `);
  }
  for (const member of members) {
    if (options.has("j") && member.name.endsWith("/")) continue;
    const name = member.name.replace(/(?<=^|\/)(?:\.\.\/)+|^\/+/g, "").replace(/^\/+/, "");
    if (name !== member.name) call.fail(`warning: left the leading slash or .. out of ${member.name}`, 1);
    const relative = options.has("j") ? lastName(name) : name;
    const target = top === undefined ? relative : inside(top, relative);
    if (name && !(await succeeds(call, `cannot create ${target}`, () => place(member, target))))
      call.exitCode = CANNOT_WRITE;
  }
  if (links.length > 0) say("finishing deferred symbolic links:");
  for (const [target, text] of links) {
    await tree.rm(call.path(target));
    await tree.symlink(text, call.path(target));
    say(`  ${target.padEnd(22)} -> ${text}`);
  }
  for (const [target, member] of folders) await setAttributes(target, member);
}

export const unzip: Tool = {
  name: "unzip",
  failure: 9,
  options: "l t p c q o n u f j d= x= Z 1",
  prepare: (args) => withLists(["-x"], args),
  async run(call) {
    const { options } = call;
    const [given = "", ...wanted] = call.operands;
    if (options.has("Z") !== options.has("1")) throw new Refusal("-Z without -1", "use -l");
    const archive = (await look(call, given))?.type === "file" ? given : `${given}.zip`;
    const data = await call.attempt(`cannot find or open ${given}`, () => readWhole(call, archive));
    if (data === undefined) return;
    const quietness = options.has("p", "Z") ? 2 : options.values("q").length;
    const say = (line: string): void => (quietness === 0 ? call.print(`${line}\n`) : undefined);
    say(`Archive:  ${archive}`);
    const all = unpackZip(data);
    if (!all) throw new Error(`${archive} is not a zip archive`);
    const [isWanted, isExcluded] = [anyOf(wanted), anyOf(options.values("x"))];
    const members = all.filter(({ name }) => isWanted?.(name) !== false && !isExcluded?.(name));
    if (options.has("Z")) for (const { name } of members) call.print(`${name}\n`);
    else if (options.has("l")) list(call, members, quietness > 1);
    else if (options.has("t", "p", "c")) {
      for (const member of members) {
        checkSize(call, member.size);
        const content = contentOf(member);
        if (options.has("t")) say(`    testing: ${member.name.padEnd(22)}   OK`);
        else {
          say(`${verb(member)}: ${member.name.padEnd(22)}  `);
          call.write(content);
          say("");
        }
        await call.drain();
      }
      const scope =
        wanted.length > 0
          ? `${archive} for the ${members.length} file${members.length === 1 ? "" : "s"} tested`
          : `compressed data of ${archive}`;
      if (options.has("t") && quietness < 2) call.print(`No errors detected in ${scope}.\n`);
    } else {
      checkSize(
        call,
        members.reduce((sum, { size }) => sum + size, 0),
      );
      await extract(call, members, say);
    }
    const missed = wanted.filter((glob) => !all.some(({ name }) => anyOf([glob])?.(name)));
    if (options.has("l") ? members.length === 0 && missed.length > 0 : missed.length > 0)
      call.fail(`filename not matched: ${missed.join(" ")}`, 11);
  },
};
