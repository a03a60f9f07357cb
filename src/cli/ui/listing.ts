import pLimit from "p-limit";
import { logCaught } from "../../debug.ts";
import type * as Api from "../../http/api-types.ts";
import { containing, type Query } from "../../http/query.ts";
import type { ListedWorkspace } from "../../workspace/index.ts";

const WORKSPACES = { usual: 100, most: 1000 };

/** Pages of a place's workspaces. They come from one pass over the store, which each first page starts anew. */
export class Listing {
  readonly #start: () => AsyncIterable<ListedWorkspace>;
  readonly #inTurn = pLimit(1);
  #pass: { found: ListedWorkspace[]; rest: AsyncIterator<ListedWorkspace> } | undefined;

  constructor(start: () => AsyncIterable<ListedWorkspace>) {
    this.#start = start;
  }

  /** No prefix is given as `.`. */
  async page(query: Query): Promise<Api.Workspaces> {
    const [offset = 0, limit = WORKSPACES.usual] = [query.count("offset"), query.count("limit", 1, WORKSPACES.most)];
    const found = await this.#inTurn(async () => {
      if (offset === 0) await this.close();
      return this.first(offset + limit + 1, query.text("text"));
    });
    return {
      workspaces: found.slice(offset, offset + limit).map((one) => ({
        ...one,
        prefix: one.prefix || ".",
        lastWrite: one.lastWrite.toISOString(),
        lastRead: one.lastRead?.toISOString(),
      })),
      next: found.length > offset + limit ? offset + limit : undefined,
    };
  }

  /** At least `count` of those whose prefix holds `text`, or all of them. */
  async first(count: number, text = ""): Promise<ListedWorkspace[]> {
    const hasText = containing(text);
    const matches = ({ prefix }: ListedWorkspace): boolean => hasText(prefix);
    const { found, rest } = this.#pass ?? { found: [], rest: this.#start()[Symbol.asyncIterator]() };
    // A pass that has failed is dropped, or it would seem to have reached its end.
    this.#pass = undefined;
    const matching = found.filter(matches);
    while (matching.length < count) {
      const { done, value } = await rest.next();
      if (done) break;
      found.push(value);
      if (matches(value)) matching.push(value);
    }
    this.#pass = { found, rest };
    return matching;
  }

  async close(): Promise<void> {
    await this.#pass?.rest.return?.().catch(logCaught);
    this.#pass = undefined;
  }
}
