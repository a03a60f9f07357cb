import { authorityOf, type Target } from "./targets.ts";

/** Why a proxy does not pass a request on. The guest is shown the message, so it quotes no other error's. */
export class Refusal extends Error {
  override readonly name: string = "Refusal";
  readonly status: number;

  constructor(status: number, notice: string) {
    super(notice);
    this.status = status;
  }

  get body(): string {
    return `sandbox: ${this.message}\n`;
  }
}

/** `what` follows "but", as in "cannot be reached". A cause that is a refusal already is kept. */
export function failure(target: Target, what: string, cause?: unknown): Refusal {
  if (cause instanceof Refusal) return cause;
  const code = cause === undefined ? "" : ` (${(cause as NodeJS.ErrnoException).code ?? "no answer"})`;
  return new Refusal(502, `${authorityOf(target)} is allowed, but ${what}${code}`);
}
