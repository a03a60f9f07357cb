import { anything, aString, check, checkSurplus, flag, optionsOf } from "../../options.ts";

const REMOVE = { recursive: flag, force: flag };
const COPY = { overwrite: flag, recursive: flag };

/** All that Mastra's own types allow, for each method that has options. */
const OPTIONS = {
  readFile: optionsOf({ encoding: aString }),
  writeFile: optionsOf({ recursive: flag, overwrite: flag, mimeType: aString, expectedMtime: anything }),
  deleteFile: optionsOf(REMOVE),
  rmdir: optionsOf(REMOVE),
  copyFile: optionsOf(COPY),
  moveFile: optionsOf(COPY),
  mkdir: optionsOf({ recursive: flag }),
  readdir: optionsOf({ recursive: flag, extension: anything, maxDepth: anything }),
  walk: optionsOf({
    maxDepth: anything,
    includeHidden: flag,
    includeGitignoreFiles: flag,
    skipDirectoryNames: anything,
  }),
  grep: optionsOf({
    pattern: aString,
    path: aString,
    caseSensitive: flag,
    includeHidden: flag,
    maxCountPerFile: anything,
    maxTotalMatches: anything,
    contextLines: anything,
  }),
};

export function checkCall(method: keyof typeof OPTIONS, options: unknown, surplus: unknown[]): void {
  checkSurplus(surplus, `${method}(…, options)`);
  check(OPTIONS[method], options, `the options of ${method}`);
}
