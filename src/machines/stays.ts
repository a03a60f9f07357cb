import { FsError } from "../errors.ts";
import { InFlightCalls } from "../in-flight-calls.ts";
import { HeldCopies } from "./attach/held-copies.ts";
import type { CheckoutSession } from "./checkout-session.ts";
import { type Author, listed, quoted } from "./conflict-tracker.ts";

/** The commands and processes that have begun on a checkout and not ended, each with the attached folders that it holds. */
export class Stays {
  readonly calls = new InFlightCalls();
  readonly #stays = new Map<Author, { leave(): void; copies: HeldCopies }>();

  has(author: Author): boolean {
    return this.#stays.has(author);
  }

  enter(author: Author): HeldCopies {
    const copies = new HeldCopies();
    this.#stays.set(author, { leave: this.calls.enter(), copies });
    return copies;
  }

  /** Also once a close has begun, which waits for the present turn and then sees to it. */
  enterLate(author: Author, copies: HeldCopies): void {
    this.#stays.set(author, { leave: this.calls.enterLate(), copies });
  }

  leave(author: Author): void {
    const stay = this.#stays.get(author);
    this.#stays.delete(author);
    stay?.leave();
    stay?.copies.release();
  }

  /** A provider without walls cannot make an attached folder read-only. The author's other writes are kept. */
  async refuseAttachedWrites(author: Author, session: Pick<CheckoutSession, "undoAttachedWrites">): Promise<void> {
    const copies = this.#stays.get(author)?.copies;
    const undone = copies ? await session.undoAttachedWrites(copies) : [];
    if (undone.length === 0) return;
    const reason = `an attached folder is read-only, so the changes to ${listed(undone.map(quoted))} were undone`;
    author.fail(new FsError("EROFS", reason));
  }
}
