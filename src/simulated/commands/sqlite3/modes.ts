import { Refusal } from "../../workarounds/notices.ts";
import { nextTabStop } from "../display-width.ts";
import type { Table, Value } from "./protocol.ts";
import { nameInSql } from "./statements.ts";
import { asInserted, asJson, asLiteral, asText } from "./values.ts";

export interface Style {
  mode: string;
  /** Undefined until it is chosen. */
  hasHeader?: boolean;
  separator: string;
  rowEnd: string;
  forNull: string;
  /** For the mode `insert`. */
  table: string;
  /** Of the columns in the modes that align them. A negative one aligns to the right. */
  widths: number[];
  /** A longer cell goes on in the next line. */
  wrap: number;
}

/** For the top, middle and bottom rule: its left end, its crossings and its right end. */
const FRAMES: Record<string, { rules: [string, string, string]; dash: string; bar: string }> = {
  table: { rules: ["+++", "+++", "+++"], dash: "-", bar: "|" },
  box: { rules: ["┌┬┐", "├┼┤", "└┴┘"], dash: "─", bar: "│" },
  markdown: { rules: ["", "|||", ""], dash: "-", bar: "|" },
};
const ENTITIES: Record<string, string> = { "<": "&lt;", ">": "&gt;", "&": "&amp;", '"': "&quot;", "'": "&#39;" };

const lengthOf = (text: string): number => [...text].length;

function linesOfCell(text: string, room: number): string[] {
  return text
    .replace(/\r?\n$/, "")
    .split(/\r?\n/)
    .flatMap((line) => {
      const spaced = line
        .split("\t")
        .reduce((done, next) => done + " ".repeat(nextTabStop(lengthOf(done)) - lengthOf(done)) + next);
      return room > 0 && spaced ? (spaced.match(new RegExp(`.{1,${room}}`, "gsu")) ?? []) : spaced;
    });
}

function aligned({ columns, rows }: Table, style: Style): string {
  const given = columns.map((_, at) => style.widths[at] ?? 0);
  const cellsOf = (row: Value[]): string[][] =>
    row.map((value, at) => linesOfCell(asText(value, style.forNull), Math.abs(given[at] || style.wrap)));
  const names = cellsOf(columns).map(([first = ""]) => first);
  const body = rows.map(cellsOf);
  const widths = names.map((name, at) =>
    body.reduce(
      (most, row) => Math.max(most, ...(row[at] ?? []).map(lengthOf)),
      Math.max(lengthOf(name), Math.abs(given[at] ?? 0)),
    ),
  );
  const frame = FRAMES[style.mode];
  function line(cells: string[], isCentred = false): string {
    const padded = cells.map((cell, at) => {
      const gap = (widths[at] ?? 0) - lengthOf(cell);
      const before = isCentred ? gap >> 1 : (given[at] ?? 0) < 0 ? gap : 0;
      return " ".repeat(before) + cell + " ".repeat(gap - before);
    });
    return frame ? `${frame.bar} ${padded.join(` ${frame.bar} `)} ${frame.bar}\n` : `${padded.join("  ")}\n`;
  }
  const [top = "", middle = "", bottom = ""] = (frame?.rules ?? []).map(([left, crossing, right]) =>
    left ? `${left}${widths.map((width) => frame?.dash.repeat(width + 2)).join(crossing)}${right}\n` : "",
  );
  const heights = body.map((row) => Math.max(...row.map(({ length }) => length)));
  const printed = body.map((row, index) =>
    Array.from({ length: heights[index] ?? 1 }, (_, at) => line(row.map((cell) => cell[at] ?? ""))).join(""),
  );
  const between = heights.every((height) => height === 1) || style.mode === "markdown" ? "" : frame ? middle : "\n";
  if (frame) return top + line(names, true) + middle + printed.join(between) + bottom;
  return (style.hasHeader ? line(names) + line(widths.map((width) => "-".repeat(width))) : "") + printed.join(between);
}

function separated(
  { columns, rows }: Table,
  { hasHeader, separator, rowEnd }: Style,
  cell: (value: Value) => string,
): string {
  return (hasHeader ? [columns, ...rows] : rows).map((row) => row.map(cell).join(separator) + rowEnd).join("");
}

function csvCell(value: Value, { forNull, separator }: Style): string {
  const text = asText(value, forNull);
  const isPlain = value === null || (/^[!#-&(-~]+$/.test(text) && !text.includes(separator));
  return isPlain ? text : `"${text.replaceAll('"', '""')}"`;
}

export const MODES: Record<string, (table: Table, style: Style) => string> = {
  list: (table, style) => separated(table, style, (value) => asText(value, style.forNull)),
  csv: (table, style) => separated(table, style, (value) => csvCell(value, style)),
  quote: (table, style) => separated(table, style, asLiteral),
  column: aligned,
  table: aligned,
  box: aligned,
  markdown: aligned,
  json: ({ columns, rows }) =>
    `[${rows.map((row) => `{${row.map((value, at) => `${JSON.stringify(columns[at])}:${asJson(value)}`).join(",")}}`).join(",\n")}]\n`,
  line({ columns, rows }, { forNull, rowEnd }) {
    const width = Math.max(5, ...columns.map(lengthOf));
    const lines = (row: Value[]): string[] =>
      row.map((value, at) => `${columns[at]?.padStart(width)} = ${asText(value, forNull)}${rowEnd}`);
    return rows.map((row) => lines(row).join("")).join(rowEnd);
  },
  html({ columns, rows }, { hasHeader, forNull }) {
    const escaped = (value: Value): string =>
      asText(value, forNull).replace(/[<>&"']/g, (found) => ENTITIES[found] ?? found);
    const line = (row: Value[], tag: string): string =>
      `<TR>${row.map((value) => `<${tag}>${escaped(value)}</${tag}>\n`).join("")}</TR>\n`;
    return (hasHeader ? line(columns, "TH") : "") + rows.map((row) => line(row, "TD")).join("");
  },
  insert({ columns, rows }, { table, hasHeader }) {
    const target = nameInSql(table) + (hasHeader ? `(${columns.map(nameInSql).join(",")})` : "");
    return rows.map((row) => `INSERT INTO ${target} VALUES(${row.map(asInserted).join(",")});\n`).join("");
  },
};

/** What `.mode` sets beside the mode. */
const SEPARATORS: Record<string, Partial<Style>> = {
  list: { separator: "|", rowEnd: "\n" },
  tabs: { mode: "list", separator: "\t" },
  ascii: { mode: "list", separator: "\x1f", rowEnd: "\x1e" },
  csv: { separator: ",", rowEnd: "\r\n" },
  quote: { separator: ",", rowEnd: "\n" },
  line: { rowEnd: "\n" },
  column: { rowEnd: "\n" },
};

export const MODE_NAMES: string[] = [...Object.keys(MODES), "tabs", "ascii"];

export function withMode(style: Style, name: string): Style {
  const mode = MODE_NAMES.find((known) => known.startsWith(name) || `${known}s` === name);
  if (!mode) throw new Refusal(`the mode ${name}`, `it has ${MODE_NAMES.join(", ")}`);
  return { ...style, mode, ...SEPARATORS[mode] };
}

/** The rows of `EXPLAIN QUERY PLAN`, as a tree. */
export function queryPlan({ rows }: Table): string {
  const branches = (parent: Value | undefined, indent: string): string[] =>
    rows
      .filter((row) => row[1] === parent)
      .flatMap(([id, , , detail], at, { length }) => [
        `${indent}${at + 1 < length ? "|--" : "`--"}${detail}\n`,
        ...branches(id, indent + (at + 1 < length ? "|  " : "   ")),
      ]);
  return `QUERY PLAN\n${branches(0n, "").join("")}`;
}
