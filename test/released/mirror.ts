import { createHash, randomBytes } from "node:crypto";
import host from "node:fs/promises";
import { join } from "node:path";
import { tempDir } from "../support/temp.ts";

const MiB = 2 ** 20;
const TIMED = "timed";

/** Each path's type, mode, contents and links. `fs` is a workspace, or `node:fs/promises` with a `root`. */
export async function contentsOf(fs, root = "", folder = "/"): Promise<Record<string, string>> {
  const tree = {};
  for (const name of await fs.readdir(root + folder)) {
    const path = join(folder, name);
    const stat = await fs.lstat(root + path);
    const type = stat.type ?? (stat.isFile() ? "file" : stat.isDirectory() ? "directory" : "symlink");
    const mode = (stat.mode & 0o777).toString(8);
    if (type === "symlink") tree[path] = `-> ${await fs.readlink(root + path)}`;
    else if (type === "directory") Object.assign(tree, { [path]: `folder ${mode}` }, await contentsOf(fs, root, path));
    else {
      const hash = createHash("sha1")
        .update(await fs.readFile(root + path))
        .digest("hex");
      tree[path] = `${mode} ${stat.size} ${hash} ${stat.nlink} ${name === TIMED ? stat.mtime.toISOString() : ""}`;
    }
  }
  return tree;
}

/** A folder of the host that gets the same writes as a workspace, so that neither build is the judge of the other. */
export class Mirror {
  readonly #root = tempDir();

  contents(): Promise<Record<string, string>> {
    return contentsOf(host, this.#root);
  }

  /** Writes of every kind: new files in `/<turn>`, and changes to those that the turn before left. */
  async takeTurn(fs, turn: number): Promise<void> {
    const here = `/${turn}`;
    const both = async (method: string, paths: string[], ...rest) => {
      await fs[method](...paths, ...rest);
      await host[method](...paths.map((path) => this.#root + path), ...rest);
    };
    /** The host's umask may be any. */
    const write = async (name: string, data, mode = 0o644) => {
      await both("writeFile", [`${here}/${name}`], data, { mode });
      await host.chmod(`${this.#root}${here}/${name}`, mode);
    };
    for (const [folder, mode] of [
      [here, 0o755],
      [`${here}/empty`, 0o700],
      [`${here}/sub`, 0o755],
    ]) {
      await both("mkdir", [folder], { mode });
      await host.chmod(this.#root + folder, mode);
    }
    await write("nothing", "");
    await write("名前 with\nodd\\ bytes 🙂", "\ufeffline\r\n");
    await write("sub/script", "#!/bin/sh\n", 0o755);
    await write("text", `turn ${turn}\n`.repeat(200_000));
    await write("medium", randomBytes(300_000));
    await write("large", randomBytes(9 * MiB));
    await write(TIMED, "");
    await both("utimes", [`${here}/${TIMED}`], new Date(0), new Date(1_000_000_000_500 + turn * 1000));
    await both("link", [`${here}/medium`, `${here}/hard`]);
    for (const [target, name] of [
      ["text", "soft"],
      ["/nowhere", "dangling"],
    ]) {
      await fs.symlink(target, `${here}/${name}`);
      await host.symlink(target, `${this.#root}${here}/${name}`);
    }

    const parts = Array.from({ length: 10 }, () => randomBytes(MiB + 1));
    await fs.writeStream(
      `${here}/streamed`,
      (async function* () {
        yield* parts;
      })(),
    );
    await host.writeFile(`${this.#root}${here}/streamed`, parts);
    await host.chmod(`${this.#root}${here}/streamed`, 0o644);

    const many = Array.from({ length: 100 }, (_, index) => [`${here}/sub/${index}`, `${turn} ${index}`]);
    await fs.batch((inner) => Promise.all(many.map(([path, data]) => inner.writeFile(path, data))), {
      label: `turn ${turn}`,
    });
    for (const [path, data] of many) {
      await host.writeFile(this.#root + path, data);
      await host.chmod(this.#root + path, 0o644);
    }
    if (turn === 0) return;

    const before = `/${turn - 1}`;
    await both("appendFile", [`${before}/hard`], randomBytes(70_000));
    await both("appendFile", [`${before}/soft`], "through the link\n");
    await both("appendFile", [`${before}/large`], "tail");
    await both("chmod", [`${before}/medium`], 0o600);
    await both("writeFile", [`${before}/sub/script`], "overwritten");
    await both("cp", [`${before}/large`, `${here}/copy`]);
    await both("rename", [`${before}/sub`, `${here}/moved`]);
    await both("rename", [`${before}/nothing`, `${before}/large`]);
    await both("rm", [`${before}/streamed`]);
    if (turn > 1) await both("rm", [`/${turn - 2}`], { recursive: true });
  }
}
