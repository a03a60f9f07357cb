import type { ScriptNode } from "just-bash";
import { LRUCache } from "lru-cache";
import type { Part } from "../words/pieces.ts";
import type { Interpreter } from "../workarounds/internals.ts";
import { respell } from "../workarounds/respell.ts";

/** just-bash's parser, which an injected `Bash` class offers only by way of `eval`. */
export class Parser {
  readonly #interpreter: Interpreter;
  readonly #words = new LRUCache<string, Part[]>({ max: 500 });
  readonly #scripts = new LRUCache<string, ScriptNode>({ max: 500 });

  /** `interpreter` is used for nothing else. */
  constructor(interpreter: Interpreter) {
    this.#interpreter = interpreter;
    interpreter.ctx.executeScript = async (script) => ({ stdout: "", stderr: "", exitCode: 0, script });
  }

  /** `text` has been respelt. Throws a `SyntaxError`. */
  async script(text: string): Promise<ScriptNode> {
    const result = await this.#interpreter.runCommand("eval", ["--", text], [], "").catch((error: Error) => {
      throw new SyntaxError(error.message);
    });
    if (result.exitCode !== 0) throw new SyntaxError(result.stderr.replace("bash: eval: ", "").trimEnd());
    return (result as { script?: ScriptNode }).script ?? { type: "Script", statements: [] };
  }

  /** `text` is as it was written. */
  async substitution(text: string): Promise<ScriptNode> {
    const script = this.#scripts.get(text) ?? (await this.script(respell(text)));
    this.#scripts.set(text, script);
    return script;
  }

  async word(text: string): Promise<Part[]> {
    let parts = this.#words.get(text);
    if (parts) return parts;
    const node = (await this.script(`: ${text}`)).statements[0]?.pipelines[0]?.commands[0];
    parts = (node?.type === "SimpleCommand" && node.args[0]?.parts) || [];
    this.#words.set(text, parts);
    return parts;
  }
}
