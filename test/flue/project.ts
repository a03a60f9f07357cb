import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { checkout, packed } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";

/** A user's project: the packed package, beside links to every package of the checkout but those in `without`. */
export async function projectWithPackage(without: string[] = []): Promise<string> {
  const project = tempDir();
  // Else a package.json above the temporary folder would be taken for the project's.
  writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }));
  const installed = join(checkout, "node_modules");
  const names = readdirSync(installed).flatMap((name) =>
    name.startsWith("@") ? readdirSync(join(installed, name)).map((inner) => `${name}/${inner}`) : [name],
  );
  for (const name of names.filter((name) => !name.startsWith(".") && !without.includes(name))) {
    const link = join(project, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(installed, name), link);
  }
  cpSync((await packed()).unpacked, join(project, "node_modules/s3-bun-cached-fs"), { recursive: true });
  return project;
}
