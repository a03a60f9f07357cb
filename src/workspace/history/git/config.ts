// The little that a merge must know of a repository's `config`, which it reads as git itself writes it.

/** How long its object ids are. */
export function idBytesOf(config: string): number {
  return /^\s*objectformat\s*=\s*"?sha256/im.test(config) ? 32 : 20;
}

/**
 * What must be added to our `config` for the remotes from which theirs is a partial clone. Without those, git takes the
 * objects that they have not fetched for lost.
 */
export function lackingPromisors(ours: string, theirs: string, label: string): string {
  const known = new Set(promisorsOf(ours).map(({ url }) => url));
  return promisorsOf(theirs)
    .filter(({ url }) => !known.has(url))
    .map(
      ({ name, url }) =>
        `\n[remote "s3cfs-${label}-${name}"]\n\turl = ${url}\n\tpromisor = true\n\tskipFetchAll = true\n`,
    )
    .join("");
}

/** The name and the address are as they are written there. One without `url` is named by its address. */
function promisorsOf(config: string): { name: string; url: string }[] {
  return config.split(/^(?=[ \t]*\[)/m).flatMap((section) => {
    const name = /^\s*\[remote "((?:[^"\\\n]|\\.)*)"\]/i.exec(section)?.[1];
    if (name === undefined || !/^\s*promisor\s*=\s*true/im.test(section)) return [];
    return { name, url: /^\s*url\s*=[ \t]*(.*[^\\\s])\s*$/im.exec(section)?.[1] ?? `"${name}"` };
  });
}
