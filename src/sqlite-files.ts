const SUFFIXES = ["-wal", "-shm", "-journal"];

/** The files that make one SQLite database with `path`, the database first. It goes by the name alone, so some may not exist. */
export function sqliteUnit(path: string): string[] {
  const own = SUFFIXES.find((suffix) => path.endsWith(suffix) && path !== suffix && !path.endsWith(`/${suffix}`));
  const database = own ? path.slice(0, -own.length) : path;
  return [database, ...SUFFIXES.map((suffix) => database + suffix)];
}
