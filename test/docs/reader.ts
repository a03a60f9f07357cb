import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { checkout, packed, userEnv } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

/** npx would only find the project's own program, half a second later. */
const PRELUDE = 'set -eo pipefail; exec 2>&1; npx() { "node_modules/.bin/$@"; }';

/** Without what differs between two runs: times, and revisions, whose numbers a renewal of the lease can shift. */
const steady = (output: string) =>
  output
    .replace(/^\d+ +\d{4}-\S+Z/gm, "REVISION TIME")
    .replace(/revision \d+/g, "revision N")
    .trim();

/** Somebody who follows a page from its top, in an empty folder. */
export class Reader {
  readonly folder = realpathSync(tempDir());
  /** What the page has exported so far, and what it asks the reader to set. */
  env: NodeJS.ProcessEnv;
  readonly #blocks: string[];
  readonly #mine: Record<string, string>;

  /** `mine` is what this reader has in place of the page's examples, such as a bucket's name. */
  constructor(blocks: string[], mine: Record<string, string>, env: Record<string, string>) {
    this.#blocks = [...blocks];
    this.#mine = { "/home/me/tutorial": this.folder, ...mine };
    const { PATH, ...others } = userEnv();
    const settings = { NODE_NO_WARNINGS: "1", npm_config_update_notifier: "false" };
    this.env = { ...others, ...settings, ...env, PATH: dirname(process.execPath) + delimiter + PATH };
    this.moveToNewMachine();
  }

  moveToNewMachine(): void {
    Object.assign(this.env, { XDG_CACHE_HOME: tempDir(), XDG_DATA_HOME: tempDir() });
  }

  save(name: string, code: string): void {
    mkdirSync(dirname(join(this.folder, name)), { recursive: true });
    writeFileSync(join(this.folder, name), code);
  }

  /** Follows the blocks before the one that holds `text`, or else all that are left. Resolves to what they printed. */
  async followUntil(text?: string): Promise<string> {
    let printed = "";
    while (text === undefined ? this.#blocks.length > 0 : !this.#blocks[0].includes(text))
      printed += await this.#follow(this.#next());
    return printed;
  }

  /** Starts a command that keeps running, by default the next block. Resolves once it has printed a line. */
  async start(command = this.#next()) {
    const script = `exec ${command.replace("npx ", "node_modules/.bin/")}`;
    // A group of its own, since a terminal's Ctrl-C goes to the program's children too.
    const child = spawn("bash", ["-c", script], { cwd: this.folder, env: this.env, detached: true });
    onTestFinished(() => void child.kill("SIGKILL"));
    const [stderr, ended] = [text(child.stderr), once(child, "exit")];
    const { value: line } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
    if (line === undefined) throw new Error(await stderr);
    const interrupt = async () => process.kill(-child.pid, "SIGINT") && (await ended)[0];
    return { line, interrupt };
  }

  async run(script: string): Promise<string> {
    const exported = join(tempDir(), "env");
    const options = { cwd: this.folder, env: this.env, stdio: ["ignore", "pipe", "inherit"] };
    const child = spawn("bash", ["-c", `${PRELUDE}\n${script}\nenv -0 >${exported}`], options);
    const [printed, [code]] = await Promise.all([text(child.stdout), once(child, "exit")]);
    expect(code, `${script}\n${printed}`).toBe(0);
    const variables = readFileSync(exported, "utf8").matchAll(/([^=\0]+)=([^\0]*)/g);
    this.env = Object.fromEntries([...variables].map(([, name, value]) => [name, value]));
    return printed;
  }

  #next(): string {
    return Object.entries(this.#mine).reduce((block, [from, to]) => block.replaceAll(from, to), this.#blocks.shift());
  }

  /** A file starts with its name in a comment, and a terminal with `$`. Anything else is a script. */
  async #follow(block: string): Promise<string> {
    const file = /^\/\/ (\S+)\n/.exec(block)?.[1];
    if (file) {
      this.save(file, block);
      return "";
    }
    if (block.startsWith("$ ")) {
      for (const [, command, shown] of block.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm))
        expect(steady(await this.run(command)), command).toBe(steady(shown));
      return "";
    }
    const [script, packages] = block.split(/^npm install /m);
    const printed = await this.run(script);
    if (packages) await this.#install(packages.trim().split(" "));
    return printed;
  }

  /** Links these from the checkout and no others, so a package that the page forgets cannot be imported. */
  async #install(packages: string[]): Promise<void> {
    const { unpacked } = await packed();
    const manifest = (folder: string) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    for (const wanted of packages) {
      const isOurs = wanted === `./s3-bun-cached-fs-${manifest(unpacked).version}.tgz`;
      const [, named, version] = /^(@?[^@]+)(?:@(.*))?$/.exec(wanted);
      const source = isOurs ? unpacked : join(checkout, "node_modules", named);
      if (version) expect(manifest(source).version).toBe(version);
      this.#link(source, manifest(source).name);
    }
    this.#link(join(unpacked, manifest(unpacked).bin.s3cfs), ".bin/s3cfs");
  }

  #link(target: string, name: string): void {
    const link = join(this.folder, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(target, link);
  }
}
