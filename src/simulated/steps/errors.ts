/** An error of the script's own, such as a division by 0. Bash reports it, and gives up the rest of the line. */
export class ShellError extends Error {}

export class ArithmeticError extends ShellError {}

/** One that ends the shell, such as an unset variable under `set -u`. */
export class FatalError extends Error {}

/** One that fails only its command, such as a file that a redirection cannot open. */
export class CommandError extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode = 1) {
    super(message);
    this.exitCode = exitCode;
  }
}

/** Within builtins and `(( ))`, a `ShellError` fails only the command, which `name` names. One in arithmetic does so only where the command is for that. */
export async function asCommand<T>(name: string, work: () => T | Promise<T>, takesArithmetic = false): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof ArithmeticError && !takesArithmetic) throw error;
    throw error instanceof ShellError ? new CommandError(name ? `${name}: ${error.message}` : error.message) : error;
  }
}
