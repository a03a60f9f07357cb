import { childPath } from "../../paths.ts";

/** A path that may differ between the workspace and the manifest, or that leads to one. */
export interface StaleNode {
  /** So may all that is under it. */
  deep: boolean;
  children: Map<string, StaleNode>;
}

/** Past this many, comparing everything is as quick, and takes no memory. */
const MOST_PATHS = 50_000;

/** Where the workspace has changed since the checkout was last brought up to date. */
export class StalePaths {
  #root: StaleNode | undefined;
  #size = 0;

  get isEmpty(): boolean {
    return this.#root === undefined;
  }

  get isEverything(): boolean {
    return this.#root?.deep ?? false;
  }

  add(path: string, deep = true): void {
    if (this.#size > MOST_PATHS && path !== "/") {
      this.add("/");
      return;
    }
    this.#root ??= { deep: false, children: new Map() };
    let node = this.#root;
    for (const name of namesIn(path)) {
      if (node.deep) return;
      let child = node.children.get(name);
      if (!child) {
        child = { deep: false, children: new Map() };
        node.children.set(name, child);
        this.#size++;
      }
      node = child;
    }
    if (!deep) return;
    node.deep = true;
    node.children.clear();
  }

  /** Whether `path`, or something under it, may differ. */
  touches(path: string): boolean {
    let node = this.#root;
    if (node) for (const name of namesIn(path)) node = node?.deep ? node : node?.children.get(name);
    return node !== undefined;
  }

  /** Empties it. */
  take(): StaleNode | undefined {
    const root = this.#root;
    this.#root = undefined;
    this.#size = 0;
    return root;
  }

  /** Paths under which all that is stale lies. */
  list(): string[] {
    if (this.#size > 1000) return ["/"];
    const under = (path: string, { children }: StaleNode): string[] =>
      children.size === 0 ? [path] : [...children].flatMap(([name, child]) => under(childPath(path, name), child));
    return this.#root ? under("/", this.#root) : [];
  }
}

function namesIn(path: string): string[] {
  return path === "/" ? [] : path.slice(1).split("/");
}
