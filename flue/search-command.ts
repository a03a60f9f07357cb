/** What Flue's grep and glob tools ask of a sandbox. The probe is `rg --version`, by which grep chooses its program. */
export type SearchCommand =
  | { tool: "probe" }
  | { tool: "grep"; path: string; pattern: string; literal: boolean; include: string | undefined }
  | { tool: "glob"; path: string; pattern: string; limit: number };

export const PROBE = "rg --version";

const WORD = String.raw`('[^']*(?:'\\''[^']*)*')`;
const GREP = new RegExp(`^grep -rnH (-[EF])(?: --include=${WORD})? -- ${WORD} ${WORD}$`);
const GLOB = new RegExp(String.raw`^find ${WORD} -type f -name ${WORD} 2>/dev/null \| head -(\d+)$`);

/** Undefined unless `text` is word for word what those tools send, which is the same from Flue 0.11 to 2.3. */
export function parseSearchCommand(text: string): SearchCommand | undefined {
  if (text === PROBE) return { tool: "probe" };
  const [, dialect, include, expression, operand] = GREP.exec(text) ?? [];
  if (dialect && expression && operand) {
    const [path, pattern] = [unquoted(operand), unquoted(expression)];
    return { tool: "grep", path, pattern, literal: dialect === "-F", include: include && unquoted(include) };
  }
  const [, path, pattern, limit] = GLOB.exec(text) ?? [];
  if (path && pattern) return { tool: "glob", path: unquoted(path), pattern: unquoted(pattern), limit: Number(limit) };
  return undefined;
}

function unquoted(word: string): string {
  return word.slice(1, -1).replaceAll("'\\''", "'");
}
