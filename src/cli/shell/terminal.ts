import { spawnSync } from "node:child_process";
import { logCaught } from "../../debug.ts";
import type { Program, Terminal } from "../../provider/foreground.ts";

/** Undefined if any of the three streams is redirected, since a terminal would merge them and rewrite their bytes. */
export function ownTerminal(): Terminal | undefined {
  if (![process.stdin, process.stdout, process.stderr].every(({ isTTY }) => isTTY)) return undefined;
  return { columns: process.stdout.columns || 80, rows: process.stdout.rows || 24 };
}

export function terminalVariables(): Record<string, string> {
  const { TERM = "xterm", COLORTERM, NO_COLOR } = process.env;
  return { TERM, ...(COLORTERM && { COLORTERM }), ...(NO_COLOR && { NO_COLOR }) };
}

/** Until the program ends, its terminal gets every key, Ctrl-C too, and follows the size of ours. */
export function lendTerminal(program: Program): void {
  const resize = (): void => program.resize(process.stdout.columns, process.stdout.rows);
  const takeBack = (): void => {
    process.stdout.off("resize", resize);
    process.stdin.setRawMode(false);
  };
  process.stdin.setRawMode(true);
  // Raw mode still adds a return to each line feed, which misplaces the cursor of a full-screen program.
  spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  process.stdout.on("resize", resize);
  // A terminal that has hung up takes no mode.
  program.ended.finally(takeBack).catch(logCaught);
}
