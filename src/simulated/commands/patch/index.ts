import { posix } from "node:path";
import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, textToBytes } from "../../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { marked, splitLines, unifiedRange } from "../diff/formats.ts";
import { makeFolders, stepsOf } from "../files/paths.ts";
import { sizeOf } from "../size.ts";
import { PatchedFile, type Placement } from "./apply.ts";
import { type FilePatch, type Hunk, PatchReader, reversed, type Side } from "./parse.ts";

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
const shown = (name: string): string => (/[ "$&()*;<>?|]/.test(name) ? `'${name}'` : name);

/** The patch of one file. Where GNU's would ask at the terminal, it prints the question and takes the usual answer. */
class Job {
  readonly #call: Call;
  /** The files that this run has changed already, and whose backups must stay. */
  readonly #touched: Set<string>;
  #patch: FilePatch;

  constructor(call: Call, patch: FilePatch, touched: Set<string>) {
    this.#call = call;
    this.#touched = touched;
    this.#patch = call.options.has("R") ? reversed(patch) : patch;
  }

  async run(): Promise<void> {
    const { options, operands } = this.#call;
    const name = operands[0] ?? (await this.#target());
    const status = name === undefined ? undefined : await this.#call.stat(this.#place(name), false);
    const { sides, hunks } = this.#patch;
    const creates = sides[0].isAbsent || (hunks[0]?.from === 0 && hunks[0].lines.every(({ mark }) => mark === "+"));
    if (name === undefined || (!status && !creates && !sides[1].isAbsent && !operands[0])) return this.#reportNoFile();
    if (status && !status.isFile)
      throw new Refusal(`patching ${name}, which is no regular file`, "name the file itself");
    const before = status ? await this.#call.read(this.#place(name)) : "";
    const oddity = sides[0].isAbsent && before ? "create" : sides[1].isAbsent && !status ? "delete" : undefined;
    if (oddity) {
      const state = oddity === "create" ? "already exists" : "does not exist";
      const when = options.has("R") ? ", when reversed," : "";
      if (!this.#goesOn(`The next patch${when} would ${oddity} the file ${shown(name)},\nwhich ${state}!`))
        return this.#reportRejects(this.#patch.hunks, "ignored");
    }
    const output = options.value("o") ?? name;
    if (output === "-") throw new Refusal("-o -", "name a file");
    const source = output === name ? "" : ` (read from ${shown(name)})`;
    this.#tell(`${options.has("dry-run") ? "checking" : "patching"} file ${shown(output)}${source}\n`);

    const file = new PatchedFile(splitLines(before), options.has("l"));
    const seemsReversed = !oddity && !options.has("f") && this.#fitsBetterReversed(file);
    const finding = options.has("R") ? "Unreversed" : "Reversed (or previously applied)";
    if (seemsReversed && !this.#goesOn(`${finding} patch detected!`)) {
      if (output !== name && !options.has("dry-run")) await this.#store(output, "", undefined);
      return this.#reportRejects(this.#patch.hunks, "ignored", output);
    }
    const { rejects, isExact } = this.#applyHunks(file, before);
    const backsUp = options.has("b") || (!(isExact && !seemsReversed) && !options.has("no-backup-if-mismatch"));
    if (!options.has("dry-run")) {
      if (backsUp && output === name && !this.#touched.has(name))
        await this.#save(name + (options.value("z") ?? ".orig"), before, status?.mode);
      this.#touched.add(name);
      await this.#store(output, file.finish(), status?.mode);
    }
    if (rejects.length > 0) await this.#reportRejects(rejects, "FAILED", output);
  }

  #tell(text: string): void {
    if (!this.#call.options.has("s")) this.#call.print(text);
  }

  #place(name: string): string {
    return name.startsWith("/") ? name : inside(this.#call.options.value("d") ?? ".", name);
  }

  #stripped({ name }: Side): string | undefined {
    const strip = this.#call.options.value("p");
    if (name === undefined) return undefined;
    return strip === undefined ? posix.basename(name) : name.split(/\/+/).slice(sizeOf(strip)).join("/") || undefined;
  }

  /** Of the names that exist, or else of all, the one with the fewest folders, and then the shortest. */
  async #target(): Promise<string | undefined> {
    const names = this.#patch.sides
      .flatMap((side) => this.#stripped(side) ?? [])
      .filter((name) => !name.startsWith("/") && !name.split("/").includes(".."))
      .sort((a, b) => a.split("/").length - b.split("/").length || a.length - b.length);
    for (const name of names) if (await this.#call.stat(this.#place(name), false)) return name;
    return names[0];
  }

  #reportNoFile(): Promise<void> {
    const { options } = this.#call;
    const { hunks, header } = this.#patch;
    const hint = options.has("p") ? "used the wrong" : "should have used the";
    this.#tell(
      `can't find file to patch at input line ${hunks[0]?.lineNumber}\nPerhaps you ${hint} -p or --strip option?\n`,
    );
    const rule = `${"-".repeat(26)}\n`;
    if (header.length > 0) this.#call.write(`The text leading up to this was:\n${rule}${marked("|", header)}${rule}`);
    if (options.has("f", "t")) this.#call.print("No file to patch.  Skipping patch.\n");
    else {
      this.#call.print("File to patch: \nSkip this patch? [y] \n");
      this.#tell("Skipping patch.\n");
    }
    return this.#reportRejects(hunks, "ignored");
  }

  /** Decides about a patch that seems to be the wrong way round. */
  #goesOn(finding: string): boolean {
    const { options } = this.#call;
    if (options.has("N")) this.#call.print(`${finding}  Skipping patch.\n`);
    else if (options.has("f")) this.#tell(`${finding}  Applying it anyway.\n`);
    else if (options.has("t")) {
      this.#call.print(`${finding}  ${options.has("R") ? "Ignoring" : "Assuming"} -R.\n`);
      this.#patch = reversed(this.#patch);
    } else {
      this.#call.print(`${finding}  ${options.has("R") ? "Ignore" : "Assume"} -R? [n] \nApply anyway? [n] \n`);
      this.#tell("Skipping patch.\n");
    }
    return !options.has("N") && options.has("f", "t");
  }

  #find(file: PatchedFile, hunk: Hunk | undefined): Placement | undefined {
    const most = Math.min(sizeOf(this.#call.options.value("F") ?? "2"), hunk?.lines.length ?? -1);
    for (let fuzz = 0; hunk && fuzz <= most; fuzz++) {
      const placement = file.find(hunk, fuzz);
      if (placement) return placement;
    }
    return undefined;
  }

  #fitsBetterReversed(file: PatchedFile): boolean {
    const fuzzOf = ({ hunks }: FilePatch): number => this.#find(file, hunks[0])?.fuzz ?? Infinity;
    return fuzzOf(reversed(this.#patch)) < fuzzOf(this.#patch);
  }

  #applyHunks(file: PatchedFile, before: Bytes): { rejects: Hunk[]; isExact: boolean } {
    const rejects: Hunk[] = [];
    let isExact = true;
    for (const [index, hunk] of this.#patch.hunks.entries()) {
      const found = this.#patch.sides[0].isAbsent && before ? undefined : this.#find(file, hunk);
      const { growth } = file;
      const offset = (found?.at ?? 0) - hunk.from;
      if (found) file.apply(hunk, found);
      if (found && found.fuzz === 0 && offset === 0) continue;
      isExact = false;
      if (found) {
        const fuzz = found.fuzz > 0 ? ` with fuzz ${found.fuzz}` : "";
        const moved = offset ? ` (offset ${counted(offset, "line")})` : "";
        this.#tell(`Hunk #${index + 1} succeeded at ${found.at + growth + 1}${fuzz}${moved}.\n`);
        continue;
      }
      rejects.push({ ...hunk, from: hunk.from + growth, to: hunk.to + growth });
      const endsDiffer = before && /^[^\n]*\r\n/.test(before) !== hunk.lines[0]?.text.endsWith("\r\n");
      this.#tell(
        `Hunk #${index + 1} FAILED at ${hunk.from + growth + 1}${endsDiffer ? " (different line endings)" : ""}.\n`,
      );
    }
    return { rejects, isExact };
  }

  /** It replaces the file, so other names of that file keep the old bytes. */
  async #save(name: string, bytes: Bytes, mode?: number): Promise<void> {
    const { fs } = this.#call;
    const path = this.#call.path(this.#place(name));
    if (await this.#call.stat(path, false)) await fs.rm(path);
    else await makeFolders(this.#call, stepsOf(posix.dirname(path)));
    await this.#call.save(path, bytes);
    if (mode !== undefined) await fs.chmod(path, mode & 0o7777);
  }

  async #store(name: string, bytes: Bytes, mode: number | undefined): Promise<void> {
    const { fs, options } = this.#call;
    const isDeleted = this.#patch.sides[1].isAbsent;
    if (isDeleted && bytes !== "") {
      this.#tell(`Not deleting file ${shown(name)} as content differs from patch\n`);
      this.#call.exitCode ||= 1;
    }
    if (bytes !== "" || options.has("o") || !(isDeleted || options.has("E")))
      return this.#save(
        name,
        bytes,
        this.#patch.mode ?? (options.has("o") ? ((await this.#call.stat(this.#place(name)))?.mode ?? 0o600) : mode),
      );
    await fs.rm(this.#call.path(this.#place(name)), { force: true });
    for (let folder = posix.dirname(name); !/^[./]$/.test(folder); folder = posix.dirname(folder)) {
      const path = this.#call.path(this.#place(folder));
      if ((await fs.readdir(path)).length > 0) return;
      await fs.rm(path, { recursive: true });
    }
  }

  async #reportRejects(rejects: Hunk[], outcome: string, name?: string): Promise<void> {
    const { options } = this.#call;
    const { hunks, sides, isUnified } = this.#patch;
    const file = options.has("dry-run") || name === undefined ? "-" : (options.value("r") ?? `${name}.rej`);
    const saving = file === "-" ? "" : ` -- saving rejects to file ${shown(file)}`;
    this.#call.print(`${rejects.length} out of ${counted(hunks.length, "hunk")} ${outcome}${saving}\n`);
    this.#call.exitCode ||= 1;
    if (file === "-") return;
    if (!isUnified)
      this.#call.warn(`patch: ${file} is a unified diff: another form is not supported in this simulated shell\n`);
    const header = (side: Side): Bytes => textToBytes(this.#stripped(side) ?? "/dev/null") + side.stamp;
    function printed({ from, to, lines, title }: Hunk): Bytes {
      const range = (start: number, absent: string): string =>
        unifiedRange(start, start + lines.filter(({ mark }) => mark !== absent).length);
      return `@@ -${range(from, "+")} +${range(to, "-")} @@${title}\n${lines.map(({ mark, text }) => marked(mark, [text])).join("")}`;
    }
    const earlier = this.#touched.has(file) ? await this.#call.read(this.#place(file)) : "";
    this.#touched.add(file);
    await this.#save(
      file,
      `${earlier}--- ${header(sides[0])}\n+++ ${header(sides[1])}\n${rejects.map(printed).join("")}`,
    );
  }
}

export const patch: Tool = {
  name: "patch",
  failure: 2,
  options:
    "p|strip= i|input= o|output= d|directory= R|reverse s|silent|quiet dry-run b|backup z|suffix= E|remove-empty-files N|forward f|force t|batch u|unified c|context n|normal F|fuzz= l|ignore-whitespace r|reject-file= no-backup-if-mismatch binary",
  async run(call) {
    const { options } = call;
    const name = options.value("i") ?? call.operands[1] ?? "-";
    const folder = options.value("d");
    let text = await call.read(folder && !/^(?:\/|-$)/.test(name) ? inside(folder, name) : name);
    if (/^\+\+\+ .*\r\n/m.test(text) && !options.has("binary")) {
      call.print(options.has("s") ? "" : "(Stripping trailing CRs from patch; use --binary to disable.)\n");
      text = text.replaceAll("\r\n", "\n");
    }
    const reader = new PatchReader(text);
    const touched = new Set<string>();
    let next = reader.next();
    if (!next && text) throw new Error("**** Only garbage was found in the patch input.");
    for (; next; next = reader.next()) await new Job(call, next, touched).run();
  },
};
