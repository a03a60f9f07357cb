/** Under the names that ripgrep's JSON gives them. */
export interface Stats {
  searches: number;
  searches_with_match: number;
  bytes_searched: number;
  bytes_printed: number;
  matched_lines: number;
  matches: number;
}

export function newStats(): Stats {
  return { searches: 0, searches_with_match: 0, bytes_searched: 0, bytes_printed: 0, matched_lines: 0, matches: 0 };
}

export function addStats(totals: Stats, stats: Stats): void {
  for (const name of Object.keys(stats) as (keyof Stats)[]) totals[name] += stats[name];
}

export function elapsed(ms: number): { secs: number; nanos: number; human: string } {
  return { secs: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6, human: `${(ms / 1000).toFixed(6)}s` };
}

export function summary(stats: Stats, asJson: boolean, ms: number): string {
  const time = elapsed(ms);
  if (asJson)
    return `${JSON.stringify({ type: "summary", data: { elapsed_total: time, stats: { elapsed: time, ...stats } } })}\n`;
  const seconds = time.human.slice(0, -1);
  return `
${stats.matches} matches
${stats.matched_lines} matched lines
${stats.searches_with_match} files contained matches
${stats.searches} files searched
${stats.bytes_printed} bytes printed
${stats.bytes_searched} bytes searched
${seconds} seconds spent searching
${seconds} seconds total
`;
}
