// What `file` says of some bytes.
import { isUtf8 } from "node:buffer";
import { logCaught } from "../../../debug.ts";
import { type Bytes, bytesToText, isAscii, toBuffer } from "../../workarounds/raw-bytes.ts";
import { strftime } from "../dates.ts";

export interface Kind {
  text: string;
  type: string;
  charset?: string;
  /** It is called plain text, but looks like a language that the real program may know. */
  mayBeSource?: boolean;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the control characters that text may hold
const BINARY = /[^\x07-\x0d\x1b -~\x80-\xff]/;
const EXAMINED_BYTES = 65_536;
const LONG_LINE = 300;

/** The first that matches counts. `%` stands for the encoding, and without one nothing is said of the lines either. */
const LANGUAGES: [RegExp, text: string, type: string][] = [
  [/^#! ?\S*\/(?:env )?bash\b/, "Bourne-Again shell script, % executable", "text/x-shellscript"],
  [/^#! ?\S*\/sh\b/, "POSIX shell script, % executable", "text/x-shellscript"],
  [/^#! ?\S*\/env sh\b/, "a sh script, % executable", "text/plain"],
  [/^#! ?\S*\/(?:env )?python/, "Python script, % executable", "text/x-script.python"],
  [/^#! ?\S*\/(?:env )?node/, "Node.js script executable, %", "application/javascript"],
  [/^#! ?\S*\/(?:env )?perl/, "Perl script text executable", "text/x-perl"],
  [/^(?:<\?xml[^>]*>\s*)?<svg/, "SVG Scalable Vector Graphics image", "image/svg+xml"],
  [/^<\?xml version="1\.0"/, "XML 1.0 document, %", "text/xml"],
  [/<!doctype html|<(?:html|head|title|script|style|table)[ >]|<a href=/i, "HTML document, %", "text/html"],
  [/^--- .*\n\+\+\+ .*\n@@/, "unified diff output, %", "text/x-diff"],
  [/^#include\s*[<"]/m, "C source, %", "text/x-c"],
  [
    /^(?:from [\w.]+ import | *def \w+\(.*\):$|class \w+(?:\(.*\))?:$|if __name__)/m,
    "Python script, % executable",
    "text/x-script.python",
  ],
  [
    /^(?:(?:const|let|var) .*= *require\(|import .* from ["']|export (?:default|const|function) |module\.exports *=|["']use strict["'])/m,
    "JavaScript source, %",
    "application/javascript",
  ],
];
const LIKE_SOURCE =
  /^(?:#!|<[?!a-z]|\\[a-z]+[{[]|%!|-----BEGIN|diff |From:? |@echo|\.[A-Z]{2}\b|[A-Z]+FLAGS|all:|\s*(?:package|import|use|require|module|class|struct|def|namespace|template|#\s*(?:define|ifn?def|pragma))\b)|[{;]\r?$/m;
const PNG_COLORS: Record<number, string> = {
  0: " grayscale",
  2: "/color RGB",
  3: " colormap",
  4: " gray+alpha",
  6: "/color RGBA",
};

function isJson(text: Bytes): boolean {
  try {
    return /^\s*[[{]/.test(text) && JSON.parse(text) !== undefined;
  } catch (error) {
    logCaught(error);
    return false;
  }
}

function encodingOf(bytes: Bytes): [name: string, charset: string] | undefined {
  if (bytes.startsWith("\xff\xfe")) return ["Unicode text, UTF-16, little-endian text", "utf-16le"];
  if (bytes.startsWith("\xfe\xff")) return ["Unicode text, UTF-16, big-endian text", "utf-16be"];
  if (BINARY.test(bytes)) return undefined;
  if (isAscii(bytes)) return ["ASCII text", "us-ascii"];
  if (isUtf8(toBuffer(bytes)))
    return [`Unicode text, UTF-8 ${bytes.startsWith("\xef\xbb\xbf") ? "(with BOM) " : ""}text`, "utf-8"];
  return /[\x80-\x84\x86-\x9f]/.test(bytes)
    ? ["Non-ISO extended-ASCII text", "unknown-8bit"]
    : ["ISO-8859 text", "iso-8859-1"];
}

function remarksOn(text: string): string {
  const longest = text.split(/[\r\n]/).reduce((most, line) => Math.max(most, line.length), 0);
  const ends = Object.entries({ CRLF: /\r\n/, CR: /\r(?!\n)/, LF: /(?<!\r)\n/ }).flatMap(([name, end]) =>
    end.test(text) ? name : [],
  );
  const remarks = [
    longest > LONG_LINE && `very long lines (${longest})`,
    ends.join() !== "LF" && `${ends.join(", ") || "no"} line terminators`,
    text.includes("\x1b") && "escape sequences",
    text.includes("\b") && "overstriking",
  ];
  return remarks.map((remark) => (remark ? `, with ${remark}` : "")).join("");
}

function textKind(bytes: Bytes, encoding: string, charset: string): Kind {
  const start = bytes.slice(0, EXAMINED_BYTES);
  const lines = start.split("\n", 11).slice(0, -1);
  const commas = new Set(lines.map((line) => line.replace(/"[^"]*"|[^,]/g, "").length));
  if (isJson(bytes)) return { text: "JSON text data", type: "application/json" };
  if (lines.length > 1 && lines.slice(0, 2).every(isJson))
    return { text: "New Line Delimited JSON text data", type: "application/x-ndjson" };
  if (lines.length > 2 && commas.size === 1 && !commas.has(0)) return { text: "CSV text", type: "text/csv" };
  const [, text = "%", type = "text/plain"] = LANGUAGES.find(([pattern]) => pattern.test(start.slice(0, 8192))) ?? [];
  const decoded = charset.startsWith("utf-16") ? start.replaceAll("\0", "").slice(2) : bytesToText(start);
  return {
    text: text.includes("%") ? text.replace("%", encoding) + remarksOn(decoded) : text,
    type,
    mayBeSource: text === "%" && LIKE_SOURCE.test(start.slice(0, 8192)),
  };
}

function gzipKind(data: Buffer): Kind {
  const seconds = data.readUInt32LE(4);
  const parts = [
    "gzip compressed data",
    data[3] === 8 && `was "${data.toString("utf8", 10, data.indexOf(0, 10))}"`,
    seconds > 0 && `last modified: ${strftime("%a %b %e %T %Y", new Date(seconds * 1000))}`,
    data[8] === 2 ? "max compression" : data[8] === 4 && "max speed",
    data[9] === 3 && "from Unix",
    `original size modulo 2^32 ${data.readUInt32LE(data.length - 4)}`,
  ];
  return { text: parts.filter(Boolean).join(", "), type: "application/gzip" };
}

function formatKind(bytes: Bytes): Kind | undefined {
  const data = toBuffer(bytes);
  const [, version] = /^%PDF-(\d\.\d)/.exec(bytes) ?? [];
  if (version) return { text: `PDF document, version ${version}`, type: "application/pdf" };
  if (bytes.length < 20) return undefined;
  if (bytes.startsWith("\x1f\x8b")) return gzipKind(data);
  if (bytes.startsWith("ustar", 257))
    return { text: `POSIX tar archive${bytes[262] === " " ? " (GNU)" : ""}`, type: "application/x-tar" };
  if (bytes.startsWith("PK\x03\x04") && !/^(?:mimetype|\[Content_Types\]|META-INF)/.test(bytes.slice(30, 50))) {
    const needs = `at least v${(data.readUInt8(4) / 10).toFixed(1)} to extract`;
    return {
      text: `Zip archive data, ${needs}, compression method=${data[8] ? "deflate" : "store"}`,
      type: "application/zip",
    };
  }
  if (!bytes.startsWith("\x89PNG") || bytes.length < 29) return undefined;
  const [size, colors] = [`${data.readUInt32BE(16)} x ${data.readUInt32BE(20)}`, PNG_COLORS[data.readUInt8(25)]];
  return {
    text: `PNG image data, ${size}, ${data[24]}-bit${colors}, ${data[28] ? "" : "non-"}interlaced`,
    type: "image/png",
  };
}

/** Undefined for other binary formats. */
export function kindOf(bytes: Bytes): Kind | undefined {
  if (bytes === "") return { text: "empty", type: "inode/x-empty" };
  if (bytes.length === 1) return { text: "very short file (no magic)", type: "application/octet-stream" };
  const encoding = encodingOf(bytes);
  const kind = formatKind(bytes) ?? (encoding && textKind(bytes, ...encoding));
  return kind && { ...kind, charset: encoding?.[1] };
}
