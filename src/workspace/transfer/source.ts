/** What an import reads from. Paths are relative, the source itself is `""`, and folders precede their contents. */
export type SourceEntry = SourceFile | ({ path: string; type: "directory" } & Attributes) | SourceLink | HardLink;

export interface Attributes {
  mode?: number;
  mtime?: Date;
}

export type SourceLink = { path: string; type: "symlink"; target: string } & Attributes;

/** Another name of the file or symlink at `from`. */
export type HardLink = { path: string; type: "link"; from: string };

export interface SourceFile {
  path: string;
  type: "file";
  size: number;
  /** May be called again. */
  open(): Promise<OpenFile>;
}

export interface OpenFile extends Attributes {
  body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** The body is a symlink's target. A bucket's listing cannot tell. */
  symlink?: boolean;
}
