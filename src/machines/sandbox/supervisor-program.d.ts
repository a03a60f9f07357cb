// scripts/build-supervisor.js makes the module.

/** src/supervisor/main.ts, as one CommonJS file. */
export const PROGRAM: string;
/** A hash of it. A server speaks only with a supervisor of its own version. */
export const VERSION: string;
/** src/supervisor/fetch-preload.ts, as one CommonJS file. */
export const FETCH_PRELOAD: string;
/** The shell scripts in src/supervisor/remote/. */
export const SCRIPTS: Record<"loader" | "pod" | "microvm", string>;
