import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { utf8 } from "../agent-files.ts";
import { asEdit, asReplacement } from "../edit-guard.ts";
import { IMAGES, imageAnswer } from "./images.ts";
import { page } from "./page.ts";
import { aCount, aFlag, aText, defineTool, type Tool } from "./tool.ts";

export const PATH = "Absolute, or relative to the folder in which commands start.";

/** As git does, a file is taken for binary by a NUL among this many first bytes. */
const SNIFFED_BYTES = 8000;

export const read: Tool = defineTool({
  name: "read",
  description: `Read a text file, or look at ${IMAGES}. Long text is cut, and the answer ends with the offset at which to go on.`,
  changes: "nothing",
  parameters: {
    path: aText(PATH),
    offset: v.optional(aCount("The first line of text to read, counted from 1.")),
    limit: v.optional(aCount("At most this many lines.")),
  },
  async run({ path, offset = 1, limit }, { files }) {
    const bytes = await files.readForText(path);
    if (!bytes.subarray(0, SNIFFED_BYTES).includes(0))
      return page(utf8.decode(bytes), {
        name: `'${path}'`,
        offset,
        limit,
        forLongLine: "read the rest of it with bash",
      });
    const image = imageAnswer(path, bytes);
    if (image) return image;
    const cure = "look at it with bash: file, od or base64";
    throw new FsError("ENOTSUP", `'${path}' is a binary file of ${bytes.length} bytes`, { cure });
  },
});

export const write: Tool = defineTool({
  name: "write",
  description: "Create or replace a file, with any missing folders above it. It is saved when the call returns.",
  changes: "files",
  parameters: {
    path: aText(PATH),
    content: aText("All of the file."),
  },
  async run({ path, content }, { files }) {
    await asReplacement(() => files.write(path, content));
    return `Wrote ${Buffer.byteLength(content)} bytes to ${path}, in revision ${files.filesystem.revision}.`;
  },
});

export const edit: Tool = defineTool({
  name: "edit",
  description: "Replace exact text in a file. oldText must occur once, unless replaceAll is set.",
  changes: "files",
  parameters: {
    path: aText(PATH),
    oldText: aText("The text to find, with its white space."),
    newText: aText("What takes its place."),
    replaceAll: v.optional(aFlag("Replace every occurrence.")),
  },
  run: ({ path, oldText, newText, replaceAll }, { files }) =>
    asEdit(async () => {
      if (oldText === "" || !oldText.isWellFormed())
        throw new FsError("EINVAL", "oldText must be whole characters, and not empty");
      const text = utf8.decode(await files.readForText(path));
      // Models write LF, whatever the file has.
      const asInFile = (part: string): string => (text.includes(oldText) ? part : part.replace(/\r?\n/g, "\r\n"));
      const wanted = asInFile(oldText);
      const first = text.indexOf(wanted);
      if (first === -1)
        throw new FsError("EINVAL", `oldText is not in '${path}'`, {
          cure: "read the file, and copy the text exactly",
        });
      if (!replaceAll && text.includes(wanted, first + 1)) {
        const cure = "give more of the text around it, or set replaceAll";
        throw new FsError("EINVAL", `oldText is in '${path}' more than once`, { cure });
      }
      const parts = text.split(wanted);
      await files.write(path, parts.join(asInFile(newText)));
      const places = parts.length === 2 ? "1 place" : `${parts.length - 1} places`;
      return `Edited ${path} in ${places}, in revision ${files.filesystem.revision}.`;
    }),
});
