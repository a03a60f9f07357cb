import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, bytesToText, stdoutBytes, textToBytes } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";
import { listing } from "./escapes.ts";
import type { ScriptFiles } from "./files.ts";
import type { Input } from "./input.ts";
import type { Instruction, Settings, Substitution } from "./instruction.ts";
import type { Output } from "./output.ts";
import { Selector } from "./selector.ts";
import { Substituter } from "./substituter.ts";

const BETWEEN_CYCLES = -1;
/** An instruction counts as so many bytes of work, besides those of the pattern space. */
const INSTRUCTION_WORK = 16;
const WORK_A_TURN = 1 << 16;
/** A substitution in a longer text may pause between its matches. */
const SHORT_BYTES = 4096;
const MATCHES_A_TURN = 16;
const FLUSH_BYTES = 1 << 16;

/** Why the editor's loop has stopped: it has finished, it needs input, it has run long, or there is work to wait for. */
type Stop = "done" | "input" | "turn" | Task;
type Task = () => Promise<unknown>;

/** Runs a script over lines. Its loop is synchronous, and comes back to `edit` for whatever has to be awaited. */
export class Editor {
  /** Set by `q` and `Q`. */
  exitCode: number | undefined;
  readonly #call: Call;
  readonly #program: Instruction[];
  readonly #settings: Settings;
  readonly #files: ScriptFiles;
  readonly #selector = new Selector();
  #next = BETWEEN_CYCLES;
  #space: Bytes = "";
  #hold: Bytes = "";
  /** Whether each came from a line that had its end. */
  #isEnded = true;
  #isHoldEnded = true;
  #replaced = false;
  /** What `a`, `r` and `R` print before the next line is read. */
  #appended: Bytes | undefined;
  /** Since the last line was read. */
  #jumps = 0;

  constructor(call: Call, program: Instruction[], settings: Settings, files: ScriptFiles) {
    this.#call = call;
    this.#program = program;
    this.#settings = settings;
    this.#files = files;
  }

  get isInCycle(): boolean {
    return this.#next !== BETWEEN_CYCLES;
  }

  /** Line numbers, ranges and the hold space start afresh with each input. */
  async edit(input: Input, output: Output): Promise<void> {
    const call = this.#call;
    for (const instruction of this.#program) instruction.reset();
    this.#hold = "";
    this.#files.rewind();
    for (let stop = this.#run(input, output); stop !== "done"; stop = this.#run(input, output)) {
      if (output.pendingBytes >= FLUSH_BYTES) await output.flush();
      const mayWait = stop === "input" && input.mayWait;
      if (mayWait || call.pauseIsDue) {
        // The clock must not decide whether a little output comes before an error's message.
        if (mayWait || this.#files.stdout.pendingBytes >= FLUSH_BYTES) await this.#files.flush();
        else await this.#files.flushFiles();
        await call.drain();
      }
      if (stop === "input") await input.fill(call.context.limits.maxStringLength);
      else if (stop !== "turn") await stop();
    }
  }

  #run(input: Input, output: Output): Stop {
    const program = this.#program;
    for (let work = 0; work < WORK_A_TURN; work += INSTRUCTION_WORK + this.#space.length) {
      if (this.#next === BETWEEN_CYCLES) {
        this.#printAppended(output);
        if (this.exitCode !== undefined) return "done";
        if (!input.isReady) return "input";
        if (!input.hasLine) return "done";
        this.#space = this.#read(input);
        this.#next = 0;
      }
      if (this.#next === program.length) {
        this.#endCycle(output);
        continue;
      }
      const instruction = program[this.#next] as Instruction;
      if (instruction.looksAhead && !input.isReady) return "input";
      this.#next++;
      if (instruction.prepends) {
        if (input.lineNumber === 1) return async () => output.insert(await this.#files.read(instruction.file));
      } else if (this.#selector.selects(instruction, input, this.#space) !== instruction.negated) {
        const stop = this.#execute(instruction, input, output);
        if (stop !== undefined) return stop;
      } else if (instruction.letter === "{") this.#next = instruction.number;
    }
    return "turn";
  }

  #execute(instruction: Instruction, input: Input, output: Output): Stop | undefined {
    const { letter, text, file, number } = instruction;
    const { end } = this.#settings;
    const space = this.#space;
    switch (letter) {
      case "s":
        return this.#substitute(instruction, output);
      case "{":
        break;
      case "p":
        output.line(space, this.#isEnded);
        break;
      case "d":
        this.#next = BETWEEN_CYCLES;
        break;
      case "b":
        this.#jump(number);
        break;
      case "t":
      case "T":
        if (this.#replaced === (letter === "t")) this.#jump(number);
        this.#replaced = false;
        break;
      case "n":
      case "N":
        if (!input.hasLine) return void this.#endCycle(output);
        if (letter === "n" && !this.#settings.quiet) output.line(space, this.#isEnded);
        this.#printAppended(output);
        this.#space = letter === "n" ? this.#read(input) : this.#checked(space + end + this.#read(input));
        break;
      case "g":
        [this.#space, this.#isEnded] = [this.#hold, this.#isHoldEnded];
        break;
      case "G":
        this.#space = this.#checked(space + end + this.#hold);
        this.#isEnded = this.#isHoldEnded;
        break;
      case "h":
        [this.#hold, this.#isHoldEnded] = [space, this.#isEnded];
        break;
      case "H":
        this.#hold = this.#checked(this.#hold + end + space);
        this.#isHoldEnded = this.#isEnded;
        break;
      case "x":
        [this.#space, this.#hold] = [this.#hold, space];
        [this.#isEnded, this.#isHoldEnded] = [this.#isHoldEnded, this.#isEnded];
        break;
      case "D":
        if (!space.includes(end)) this.#next = BETWEEN_CYCLES;
        else {
          this.#space = space.slice(space.indexOf(end) + 1);
          this.#jump(0);
        }
        break;
      case "P":
      case "W": {
        const at = space.indexOf(end);
        const first = at < 0 ? space : space.slice(0, at);
        if (letter === "P") output.line(first, at >= 0 || this.#isEnded);
        else this.#files.writeLine(file, first, at >= 0 || this.#isEnded);
        break;
      }
      case "w":
        this.#files.writeLine(file, space, this.#isEnded);
        break;
      case "y":
        this.#space = instruction.translate?.(space) ?? space;
        break;
      case "a":
        this.#append(text);
        break;
      case "c":
      case "i":
        if (text !== "" && (letter === "i" || instruction.range !== "open")) output.line(text.slice(0, -1));
        if (letter === "c") this.#next = BETWEEN_CYCLES;
        break;
      case "r":
        return async () => this.#append(await this.#files.read(file));
      case "R": {
        const line = this.#files.nextLine(file);
        if (line === undefined)
          return () => this.#files.openLines(file).then(() => this.#execute(instruction, input, output));
        if (line !== "") this.#append(line);
        break;
      }
      case "=":
        output.line(String(input.lineNumber));
        break;
      case "F":
        output.line(textToBytes(input.name));
        break;
      case "l":
        output.line(listing(space, number < 0 ? this.#settings.width : number, end));
        break;
      case "z":
        this.#space = "";
        break;
      case "e":
        return text ? async () => output.write(await this.#outputOf(text)) : () => this.#evaluate();
      default:
        this.exitCode = Math.max(number, 0) & 255;
        this.#next = BETWEEN_CYCLES;
        if (letter === "Q") return "done";
        this.#endCycle(output);
        this.#append("");
    }
    return undefined;
  }

  #substitute(instruction: Instruction, output: Output): Stop | undefined {
    const substitution = instruction.substitution as Substitution;
    const regex = this.#selector.use(substitution.regex);
    const substituter = new Substituter(substitution, regex, this.#space, this.#settings.singleBytes);
    if (this.#space.length > SHORT_BYTES) return () => this.#substituteLong(substituter, instruction, output);
    while (substituter.advance());
    return this.#takeResult(substituter, instruction, output);
  }

  async #substituteLong(substituter: Substituter, instruction: Instruction, output: Output): Promise<void> {
    for (let count = 1; substituter.advance(); count++) {
      if (count % MATCHES_A_TURN > 0 || !this.#call.pauseIsDue) continue;
      this.#checked(substituter.result);
      await this.#call.drain();
    }
    await this.#takeResult(substituter, instruction, output)?.();
  }

  #takeResult(substituter: Substituter, instruction: Instruction, output: Output): Task | undefined {
    if (substituter.keptCharacterWhole) {
      const { message } = new Refusal("an empty match inside a character", "the character was kept whole");
      this.#call.parent.notice(`sed: ${message}`);
    }
    if (!substituter.hasReplaced) return undefined;
    const { printsCommand, evaluates } = instruction.substitution as Substitution;
    this.#space = this.#checked(substituter.result);
    this.#replaced = true;
    if (printsCommand) output.line(this.#space, this.#isEnded);
    if (evaluates) return () => this.#evaluate().then(() => this.#report(instruction, output));
    this.#report(instruction, output);
    return undefined;
  }

  /** The flags `p` and `w`. */
  #report({ substitution, file }: Instruction, output: Output): void {
    if (substitution?.prints) output.line(this.#space, this.#isEnded);
    if (file !== "") this.#files.writeLine(file, this.#space, this.#isEnded);
  }

  async #evaluate(): Promise<void> {
    const printed = await this.#outputOf(this.#space);
    this.#space = printed.endsWith(this.#settings.end) ? printed.slice(0, -1) : printed;
  }

  async #outputOf(command: Bytes): Promise<Bytes> {
    await this.#files.flush();
    const result = await this.#call.shell(bytesToText(command));
    this.#call.warn(result.stderr);
    return stdoutBytes(result);
  }

  #read(input: Input): Bytes {
    const line = input.next();
    this.#isEnded = input.wasEnded;
    this.#replaced = false;
    this.#jumps = 0;
    return line;
  }

  #endCycle(output: Output): void {
    if (!this.#settings.quiet) output.line(this.#space, this.#isEnded);
    this.#next = BETWEEN_CYCLES;
  }

  #append(text: Bytes): void {
    this.#appended = this.#checked((this.#appended ?? "") + text);
  }

  #printAppended(output: Output): void {
    if (this.#appended !== undefined) output.write(this.#appended);
    this.#appended = undefined;
  }

  #jump(target: number): void {
    const { maxSedIterations } = this.#call.context.limits;
    if (++this.#jumps > maxSedIterations)
      throw new RangeError(`exceeded maximum iterations (${maxSedIterations}) without reading a line`);
    this.#next = target;
  }

  #checked(text: Bytes): Bytes {
    const { maxStringLength } = this.#call.context.limits;
    if (text.length > maxStringLength) throw new RangeError(`string length limit exceeded (${maxStringLength} bytes)`);
    return text;
  }
}
