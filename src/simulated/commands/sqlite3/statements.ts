const TOKEN = /--[^\n]*|\/\*.*?(?:\*\/|$)|'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|\w+|\S/gs;

/**
 * The statements that are ended by a semicolon, and the start of one that is not, or "" if only comments are left.
 * The body of a trigger has semicolons of its own, and ends with `; END;`.
 */
export function splitStatements(sql: string): { statements: string[]; rest: string } {
  const statements: string[] = [];
  let [start, lead, before, last] = [-1, "", "", ""];
  for (const { 0: token, index } of sql.matchAll(TOKEN)) {
    const isComment = token.startsWith("--") || (token.startsWith("/*") && token.endsWith("*/"));
    if (isComment || (token === ";" && start < 0)) continue;
    if (start < 0) [start, lead] = [index, ""];
    if (lead.length < 40) lead += `${token} `;
    if (
      token === ";" &&
      (!/^create (?:temp\w* )?trigger /i.test(lead) || `${before}${last}`.toLowerCase() === ";end")
    ) {
      statements.push(sql.slice(start, index + 1));
      start = -1;
    }
    [before, last] = [last, token];
  }
  return { statements, rest: start < 0 ? "" : sql.slice(start) };
}

export const quotedText = (text: string): string => `'${text.replaceAll("'", "''")}'`;
export const quotedName = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** The keywords that are likely as names. */
const KEYWORD =
  /^(?:action|add|all|by|case|check|column|current|default|desc|end|filter|first|from|group|groups|in|index|key|last|left|limit|match|no|offset|on|order|plan|query|range|references|release|right|row|rows|select|set|table|temp|to|transaction|trigger|values|view|when|where|window)$/i;

export function nameInSql(name: string): string {
  return /^[A-Za-z_]\w*$/.test(name) && !KEYWORD.test(name) ? name : quotedName(name);
}
