import { formatNumber } from "./report.ts";
import { medianOf, type Results } from "./results.ts";

/** What a sceptic would ask first: a row, how to call it, and the contender that it is set against. */
const HEADLINES: [work: string, label: string, rival: string][] = [
  ["grep -r for a rare word, small node_modules", "grep -r, a rare word, against ripgrep", "ripgrep"],
  ["grep -r for no literal, small node_modules", "grep -r, no literal, against GNU grep", "GNU grep"],
  ["warm find, rxjs", "find, against just-bash in memory", "memory"],
  ["warm cat, rxjs", "cat, against just-bash in memory", "memory"],
  ["one small write by the shell", "a durable write, against one bare PUT", "trip"],
  ["a command that changes nothing, 20,000 files", "an empty real command, against git status", "git status"],
  ["npm ci, 20,000 files", "npm ci, durable, against plain disk", "disk"],
  ["git clone, 20,000 files", "git clone, durable, against plain disk", "disk"],
];
const COLOURS = ["#0072b2", "#e69f00"];

const LEFT = 270;
const UNIT = 110;
const TOP = 64;
const ROW_HEIGHT = 34;
const BAR_HEIGHT = 12;

function text(x: number, y: number, content: string, attributes = ""): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;
}

function bar(x: number, y: number, width: number, runtime: number): string {
  return `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="${BAR_HEIGHT}" fill="${COLOURS[runtime]}"/>`;
}

/** Our median time as a multiple of each rival's, one bar a runtime. */
export function drawChart({ runtimes, latencyMs }: Results): string {
  const bottom = TOP + ROW_HEIGHT * HEADLINES.length;
  const title = `Our time as a multiple of the other's, at ${latencyMs} ms a request. Shorter is better.`;
  const parts = [
    `<rect width="100%" height="100%" fill="#fff"/>`,
    text(12, 24, title, 'font-size="15" font-weight="bold"'),
  ];
  let longest = 4;
  for (const [index, { name }] of runtimes.entries()) {
    parts.push(bar(LEFT + 130 * index, 38, BAR_HEIGHT, index), text(LEFT + 130 * index + 18, 48, name));
  }
  parts.push(`<path d="M${LEFT + UNIT} ${TOP - 4}V${bottom}" stroke="#bbb"/>`);
  parts.push(text(LEFT + UNIT, bottom + 14, "as fast", 'text-anchor="middle"'));
  for (const [line, [work, label, rival]] of HEADLINES.entries()) {
    const top = TOP + ROW_HEIGHT * line;
    parts.push(text(12, top + 17, label));
    for (const [index, { rows }] of runtimes.entries()) {
      const timings = rows.find((row) => row.work === work)?.timings;
      if (!timings) continue;
      const ratio = medianOf(timings, "ours") / medianOf(timings, rival);
      const y = top + (BAR_HEIGHT + 2) * index;
      longest = Math.max(longest, ratio);
      parts.push(bar(LEFT, y, ratio * UNIT, index));
      parts.push(text(Math.round(LEFT + ratio * UNIT + 5), y + 10, `${formatNumber(Number(ratio.toPrecision(2)))} ×`));
    }
  }
  const width = Math.round(LEFT + longest * UNIT + 50);
  const size = `viewBox="0 0 ${width} ${bottom + 24}" width="${width}"`;
  const style = 'font-family="sans-serif" font-size="12" fill="#222"';
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${style}>\n<title>Benchmark results</title>\n${parts.join("\n")}\n</svg>\n`;
}
